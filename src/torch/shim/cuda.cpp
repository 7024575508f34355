// Bindings to libtorch's CUDA devices, streams and graphs. With a CPU-only libtorch each is an error.

#include "guard.h"

#define NO_CUDA "this libtorch was built without CUDA"

#ifdef MEDSPAN_CUDA
#include <ATen/Context.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/core/Event.h>
#include <c10/cuda/CUDAStream.h>

// Its header, CUDAContextLight.h, pulls in cuBLAS's and more, which PyTorch's packages only partly install.
namespace at::cuda {
cudaDeviceProp* getDeviceProperties(c10::DeviceIndex device);
}

using at::cuda::CUDAGraph;
using c10::cuda::CUDAStream;
// With the feature `weak-cuda`, all that these bindings call is null beside a CPU-only libtorch.
#define HAS_CUDA at::detail::getCUDAHooks().isBuilt()
#define WITH_CUDA(...) return HAS_CUDA ? guard([&] { __VA_ARGS__; }) : strdup(NO_CUDA)

// The wheel is compiled with one release of CUDA's headers, and may run with another.
static_assert(offsetof(cudaDeviceProp, uuid) == 256 && offsetof(cudaDeviceProp, major) == 360);
#else
#define HAS_CUDA false
#pragma GCC diagnostic ignored "-Wunused-parameter"
struct CUDAGraph;
struct CUDAStream;
#define WITH_CUDA(...) return strdup(NO_CUDA)
#endif

extern "C" {

bool medspan_has_cuda() noexcept { return HAS_CUDA; }

char* medspan_cuda_select(int device) {
  WITH_CUDA(at::globalContext().lazyInitDevice(at::kCUDA); c10::cuda::set_device(device, /*force=*/true));
}

char* medspan_cuda_describe(int device, char name[256], char uuid[16], int* major) {
  WITH_CUDA(auto* properties = at::cuda::getDeviceProperties(device);
            std::memcpy(name, properties->name, 256); std::memcpy(uuid, properties->uuid.bytes, 16);
            *major = properties->major);
}

char* medspan_cuda_empty_cache() { WITH_CUDA(c10::cuda::CUDACachingAllocator::emptyCache()); }

char* medspan_stream_new(CUDAStream** out, bool urgent) {
  WITH_CUDA(*out = new CUDAStream(c10::cuda::getStreamFromPool(urgent)));
}

char* medspan_stream_current(CUDAStream** out) {
  WITH_CUDA(*out = new CUDAStream(c10::cuda::getCurrentCUDAStream()));
}

char* medspan_stream_free(CUDAStream* stream) { WITH_CUDA(delete stream); }

char* medspan_stream_make_current(const CUDAStream* stream) { WITH_CUDA(c10::cuda::setCurrentCUDAStream(*stream)); }

char* medspan_stream_raw(const CUDAStream* stream, void** out) { WITH_CUDA(*out = stream->stream()); }

char* medspan_stream_wait(const CUDAStream* waiter, const CUDAStream* awaited) {
  WITH_CUDA(c10::Event event(c10::kCUDA); event.record(*awaited); event.block(*waiter));
}

char* medspan_graph_new(CUDAGraph** out) { WITH_CUDA(*out = new CUDAGraph()); }

char* medspan_graph_free(CUDAGraph* graph) { WITH_CUDA(delete graph); }

// Thread-local capture leaves other threads, such as NCCL's, free to call CUDA meanwhile.
char* medspan_graph_begin(CUDAGraph* graph, CUDAGraph* shares_memory_with) {
  WITH_CUDA(graph->capture_begin(shares_memory_with ? shares_memory_with->pool() : c10::MempoolId_t{0, 0},
                                 cudaStreamCaptureModeThreadLocal));
}

char* medspan_graph_end(CUDAGraph* graph) { WITH_CUDA(graph->capture_end()); }

char* medspan_graph_replay(CUDAGraph* graph) { WITH_CUDA(graph->replay()); }

}  // extern "C"
