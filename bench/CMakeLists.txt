foreach(benchmark speed scaling gpt2_speed)
  add_executable(${benchmark} ${benchmark}.c timing.c)
  target_link_libraries(${benchmark} PRIVATE example_support)
endforeach()

set(gpt2 ${PROJECT_SOURCE_DIR}/examples/gpt2)
target_sources(gpt2_speed PRIVATE ${gpt2}/model.c ${gpt2}/generation.c)
