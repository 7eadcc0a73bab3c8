// The shared pretended GPU, with three more settings. Each is a number of read-backs.
//   MOCK_FAST_AFTER   from then on it computes nothing, and so is infinitely fast
//   MOCK_LOST_AFTER   from then on it reports that it is lost, as after a driver's reset
//   MOCK_HUNG_AFTER   from then on a wait for it never returns
#include <dlfcn.h>
#include <unistd.h>

// The faults go between the pretended driver and the real one that it loads.
static void *with_faults(void *library, const char *symbol);
#define dlsym with_faults
#include "driver.c"
#undef dlsym

static PFN_vkGetInstanceProcAddr sound_instance_function;
static PFN_vkGetDeviceProcAddr sound_device_function;
static PFN_vkCmdDispatch sound_dispatch;
static PFN_vkQueueSubmit sound_submit;
static PFN_vkWaitSemaphores sound_wait;

static int has_begun(const char *fault) {
    long after = setting(fault, -1);
    return after >= 0 && read_backs >= (uint64_t)after;
}

static void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    if (!has_begun("MOCK_FAST_AFTER")) sound_dispatch(commands, x, y, z);
}

// The read-back that starts a fault is still submitted, so the fault meets whoever waits for it.
static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *work, VkFence fence) {
    static int is_lost;
    if (is_lost) return VK_ERROR_DEVICE_LOST;
    is_lost = has_begun("MOCK_LOST_AFTER");
    return sound_submit(queue, count, work, fence);
}

static VkResult await(VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout) {
    while (has_begun("MOCK_HUNG_AFTER")) pause();
    return has_begun("MOCK_LOST_AFTER") ? VK_ERROR_DEVICE_LOST : sound_wait(device, info, timeout);
}

#define REPLACE(name, own, sound) \
    if (function && !strcmp(wanted, name)) { sound = (void *)function; return (PFN_vkVoidFunction)own; }

static PFN_vkVoidFunction device_function(VkDevice device, const char *wanted) {
    PFN_vkVoidFunction function = sound_device_function(device, wanted);
    REPLACE("vkGetDeviceProcAddr", device_function, sound_device_function)
    REPLACE("vkCmdDispatch", dispatch, sound_dispatch)
    REPLACE("vkQueueSubmit", submit, sound_submit)
    REPLACE("vkWaitSemaphores", await, sound_wait)
    return function;
}

static PFN_vkVoidFunction instance_function(VkInstance instance, const char *wanted) {
    PFN_vkVoidFunction function = sound_instance_function(instance, wanted);
    REPLACE("vkGetDeviceProcAddr", device_function, sound_device_function)
    return function;
}

static void *with_faults(void *library, const char *wanted) {
    void *function = dlsym(library, wanted);
    REPLACE("vk_icdGetInstanceProcAddr", instance_function, sound_instance_function)
    return function;
}
