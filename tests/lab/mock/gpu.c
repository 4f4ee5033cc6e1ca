/* A stand-in for libcuda, NVML and HIP: GPU memory that wire.c can reach and the CPU cannot.
 *
 * GPUs come from /sys/bus/pci/devices, and their ordinals run against PCI order. A device pointer is never mapped,
 * so touching it crashes, as on a real node; its bytes live at GPU_ALIAS above it. A process that uses a GPU locks
 * as many bytes of the GPU's `trouble` file as it has allocated, which is how other processes see it.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include "gpu.h"

enum { OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_DEVICE = 101, INVALID_CONTEXT = 201 };
enum { GPU_DIRECT_RDMA_SUPPORTED = 116, DMA_BUF_SUPPORTED = 124, NVML_INSUFFICIENT_SIZE = 7 };
enum { PAGE = 1 << 16, CONTEXT_BYTES = 500 << 20, MOST = 16 };
static struct gpu { char address[16], trouble[32]; uint64_t used; int users; } gpus[MOST];
static int count;
static __thread struct gpu *current;

static int open_attribute(const char *address, const char *name, int mode) {
    char path[128];
    snprintf(path, sizeof path, "/sys/bus/pci/devices/%s/%s", address, name);
    return open(path, mode | O_CLOEXEC);
}
static void attribute(const char *address, const char *name, char text[32], int mode) {
    int fd = open_attribute(address, name, mode);
    (void)!(mode & O_WRONLY ? write(fd, text, strlen(text)) : read(fd, text, 31));
    close(fd);
}
static struct gpu *numbered(int ordinal) { return ordinal >= 0 && ordinal < count ? &gpus[count - 1 - ordinal] : NULL; }
static int has(struct gpu *gpu, const char *trouble) { return !strncmp(gpu->trouble, trouble, strlen(trouble)); }
static void show_use(void) { fcntl(current->users, F_SETLK, &(struct flock){F_RDLCK, .l_len = CONTEXT_BYTES + current->used}); }
static uint64_t used_by_others(struct gpu *gpu) {
    struct flock lock = {F_WRLCK};
    return has(gpu, "busy") ? 60ULL << 30 : fcntl(gpu->users, F_GETLK, &lock) || lock.l_type == F_UNLCK ? 0 : lock.l_len;
}

static int find_gpus(const char *wanted) {
    glob_t found = {0};
    if (count) return OK;
    glob("/sys/bus/pci/devices/*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && count < MOST; i++) {
        char vendor[32] = "", *address = strrchr(found.gl_pathv[i], '/') + 1;
        attribute(address, "vendor", vendor, O_RDONLY);
        if (strncmp(vendor, wanted, 6)) continue;
        snprintf(gpus[count].address, 16, "%s", address);
        attribute(address, "trouble", gpus[count].trouble, O_RDONLY);
        gpus[count++].users = open_attribute(address, "trouble", O_RDONLY);
    }
    globfree(&found);
    return count ? OK : NO_DEVICE;
}

int cuInit(unsigned flags) { return find_gpus("0x10de"); }
int cuGetErrorName(int error, const char **name) { return *name = "CUDA_ERROR_UNKNOWN", OK; }
int cuDeviceGetCount(int *devices) { return *devices = count, OK; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, numbered(ordinal) ? OK : INVALID_DEVICE; }
int cuDeviceGetName(char *name, int size, int device) { return snprintf(name, size, "Stand-in GPU"), OK; }
int cuDeviceGetPCIBusId(char *id, int size, int device) { return numbered(device) ? snprintf(id, size, "%s", numbered(device)->address), OK : INVALID_DEVICE; }
int cuDeviceGetByPCIBusId(int *device, const char *id) {
    for (*device = 0; *device < count; ++*device)
        if (!strcasecmp(numbered(*device)->address, id) && !has(numbered(*device), "unknown")) return OK;
    return INVALID_DEVICE;
}
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    return *value = attribute == GPU_DIRECT_RDMA_SUPPORTED || attribute == DMA_BUF_SUPPORTED, numbered(device) ? OK : INVALID_DEVICE;
}

/* A GPU in use trains its PCIe link up from the idle speed. */
int cuDevicePrimaryCtxRetain(struct gpu **context, int device) {
    char speed[32] = "";
    if (!(*context = numbered(device))) return INVALID_DEVICE;
    if (has(*context, "stays-idle")) return OK;
    attribute((*context)->address, "max_link_speed", speed, O_RDONLY);
    attribute((*context)->address, "current_link_speed", speed, O_WRONLY);
    attribute((*context)->address, "../current_link_speed", speed, O_WRONLY);
    return OK;
}
int cuCtxSetCurrent(struct gpu *context) { return current = context, show_use(), OK; }
int cuCtxSynchronize(void) { return current ? OK : INVALID_CONTEXT; }

int cuMemAlloc_v2(uint64_t *pointer, size_t size) {
    if (!current) return INVALID_CONTEXT;
    while (has(current, "hangs")) pause();
    if (has(current, "crashes")) abort();
    size = (size + PAGE - 1) / PAGE * PAGE;
    *pointer = GPU_BASE + ((uint64_t)(current - gpus) << GPU_SHIFT) + __atomic_fetch_add(&current->used, size, __ATOMIC_RELAXED);
    show_use();
    int kind = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_NORESERVE;
    return mmap((void *)(*pointer + GPU_ALIAS), size, PROT_READ | PROT_WRITE, kind, -1, 0) == MAP_FAILED ? OUT_OF_MEMORY : OK;
}
int cuMemGetInfo_v2(size_t *unused, size_t *total) {
    return current ? *total = 80ULL << 30, *unused = *total - CONTEXT_BYTES - current->used - used_by_others(current), OK : INVALID_CONTEXT;
}
int cuMemFree_v2(uint64_t pointer) { return gpu_of(pointer) < 0 ? INVALID_VALUE : OK; }
int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t size) {
    return !current ? INVALID_CONTEXT : gpu_of(to) < 0 ? INVALID_VALUE : (memcpy((void *)(to + GPU_ALIAS), from, size), OK);
}
/* The probe reads back a megabyte, and a transfer less. */
int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t size) {
    if (!current || gpu_of(from) < 0) return current ? INVALID_VALUE : INVALID_CONTEXT;
    if (has(current, "dies-verifying") && size < 1 << 20) abort();
    memcpy(to, (void *)(from + GPU_ALIAS), size);
    if (has(current, "corrupts") && size < 1 << 20) *(char *)to ^= 1;
    return OK;
}
int cuPointerSetAttribute(const void *value, int attribute, uint64_t pointer) { return gpu_of(pointer) < 0 ? INVALID_VALUE : OK; }

/* The dma-buf is a file that holds the range's address. */
int cuMemGetHandleForAddressRange(int *fd, uint64_t pointer, size_t size, int type, unsigned long long flags) {
    if (!current) return INVALID_CONTEXT;
    if (type != 1 || gpu_of(pointer) < 0 || pointer % getpagesize() || size % getpagesize()) return INVALID_VALUE;
    *fd = memfd_create("dmabuf", MFD_CLOEXEC);
    return write(*fd, &pointer, sizeof pointer) == sizeof pointer ? OK : INVALID_VALUE;
}

int nvmlInit_v2(void) { return cuInit(0); }
int nvmlDeviceGetHandleByPciBusId_v2(const char *id, struct gpu **gpu) {
    int device;
    return cuDeviceGetByPCIBusId(&device, id) ?: (*gpu = numbered(device), OK);
}
int nvmlDeviceGetComputeRunningProcesses_v3(struct gpu *gpu, unsigned *processes, void *list) {
    return (*processes = used_by_others(gpu) > 0) ? NVML_INSUFFICIENT_SIZE : OK;
}

int hipInit(unsigned flags) { return find_gpus("0x1002"); }
const char *hipGetErrorName(int error) { return "hipErrorUnknown"; }
int hipGetDeviceCount(int *devices) { return cuDeviceGetCount(devices); }
int hipDeviceGetName(char *name, int size, int device) { return cuDeviceGetName(name, size, device); }
int hipDeviceGetPCIBusId(char *id, int size, int device) { return cuDeviceGetPCIBusId(id, size, device); }
int hipSetDevice(int device) { return current == numbered(device) ? OK : cuDevicePrimaryCtxRetain(&current, device); }
int hipDeviceSynchronize(void) { return cuCtxSynchronize(); }
int hipMemGetInfo(size_t *unused, size_t *total) { return cuMemGetInfo_v2(unused, total); }
int hipMalloc(uint64_t *pointer, size_t size) { return cuMemAlloc_v2(pointer, size); }
int hipFree(uint64_t pointer) { return cuMemFree_v2(pointer); }
int hipMemcpyHtoD(uint64_t to, void *from, size_t size) { return cuMemcpyHtoD_v2(to, from, size); }
int hipMemcpyDtoH(void *to, uint64_t from, size_t size) { return cuMemcpyDtoH_v2(to, from, size); }
/* AMD exports a whole block, and says where in it the range lies. */
int hsa_amd_portable_export_dmabuf(uint64_t pointer, size_t size, int *fd, uint64_t *offset) {
    *offset = pointer % (2 << 20);
    return cuMemGetHandleForAddressRange(fd, pointer - *offset, size, 1, 0);
}
