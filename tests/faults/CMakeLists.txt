# Suites that watch the heap, or make calls fail.
foreach(suite injection endurance)
  add_executable(test_${suite} test_${suite}.c faults.c heap.c)
  target_link_libraries(test_${suite} PRIVATE test_support)
  target_compile_definitions(test_${suite} PRIVATE $<$<BOOL:${with_vulkan}>:WITH_VULKAN>)
  foreach(function malloc calloc realloc aligned_alloc strdup free pthread_create)
    target_link_options(test_${suite} PRIVATE LINKER:--wrap=${function})
  endforeach()
endforeach()

add_runs(cpu SUITES injection endurance QUICK injection endurance QUICK_SANITIZED injection)
if(with_vulkan)
  if(ANYGPU_SANITIZE) # Debian 12's synchronization validation leaks whenever a device is closed
    list(FILTER vulkan_environment EXCLUDE REGEX ^VK_LAYER_ENABLES)
  endif()
  add_runs(vulkan SUITES injection)
endif()

if(NOT ANYGPU_SANITIZE)
  list(FILTER vulkan_environment EXCLUDE REGEX ^VK_) # validation would take hours
  list(APPEND vulkan_environment ANYGPU_TEST_STEPS=1000000)
  list(APPEND cpu_environment ANYGPU_TEST_STEPS=1000000)
  add_runs(cpu MACHINE long SUITES endurance)
  if(with_vulkan)
    add_runs(vulkan MACHINE long SUITES endurance)
  endif()
endif()
