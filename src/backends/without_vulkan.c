/* Stands in for vulkan/ in a build that leaves that out. */
#include "backends/backends.h"

#ifdef ANYGPU_WITHOUT_VULKAN

#ifdef __APPLE__
#define PACKAGES "glslang, vulkan-headers, vulkan-loader and molten-vk"
#else
#define PACKAGES "glslang-dev, spirv-tools and libvulkan-dev"
#endif

ag_status vulkan_open(struct backend_request *request, struct backend **opened) {
    (void)request;
    (void)opened;
    return FAIL(AG_UNAVAILABLE, "this build lacks the Vulkan route; install " PACKAGES
                                ", and build again with -DANYGPU_VULKAN=ON");
}

#endif
