find_package(ZLIB REQUIRED)
find_package(Iconv REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(example_support STATIC ${support_sources})
target_include_directories(example_support PUBLIC .)
target_link_libraries(example_support PUBLIC anygpu Iconv::Iconv m)

file(GLOB mnist_sources CONFIGURE_DEPENDS mnist/*.c)
add_executable(mnist mnist.c ${mnist_sources})
target_link_libraries(mnist PRIVATE example_support ZLIB::ZLIB)

file(GLOB gpt2_sources CONFIGURE_DEPENDS gpt2/*.c)
add_executable(gpt2 ${gpt2_sources})
target_include_directories(gpt2 SYSTEM PRIVATE ${PCRE2_INCLUDE})
target_link_libraries(gpt2 PRIVATE example_support json_library ${PCRE2_LIBRARY})
