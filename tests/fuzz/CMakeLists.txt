# Targets for libFuzzer; scripts/fuzz.sh builds and runs them.
function(add_fuzzer name)
  add_executable(fuzz_${name} fuzz_${name}.c ${ARGN})
  target_link_libraries(fuzz_${name} PRIVATE engine ZLIB::ZLIB)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endfunction()

find_package(ZLIB REQUIRED)
set(examples ${PROJECT_SOURCE_DIR}/examples)
include_directories(${examples})
set_source_files_properties(${examples}/mnist/idx.c ${examples}/support/flags.c
  PROPERTIES COMPILE_DEFINITIONS
  "exit=leave;fopen=open_nothing;gzopen=open_and_hold;gzclose=keep_open")

add_fuzzer(calls)
add_fuzzer(settings)
add_fuzzer(cache_entry)
add_fuzzer(safetensors)
add_fuzzer(idx leaving.c ${examples}/mnist/idx.c)
add_fuzzer(options leaving.c ${examples}/mnist/options.c ${examples}/support/flags.c)
