name: How it runs on my GPU
description: A wrong result, a crash, something slow, or your GPU's figures
body:
  - type: textarea
    id: what
    attributes:
      label: What did you run, and what happened?
      description: A short script that shows it helps most. Leave this empty if you only bring figures.
  - type: textarea
    id: bench
    attributes:
      label: The report of anygpu bench
      description: >-
        Run `anygpu bench`, and paste the file that it names. If that fails, paste its error and what
        `anygpu doctor` prints.
    validations:
      required: true
  - type: textarea
    id: thorough
    attributes:
      label: For a wrong result
      description: Paste what `anygpu doctor --thorough` prints, and `anygpu run --check` with your script.
      render: text
