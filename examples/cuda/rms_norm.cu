// An RMS norm as a PyTorch operator. It has one bug: the launch does not name PyTorch's current stream.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

constexpr int THREADS = 256;

__global__ void normalise(const float* x, const float* weight, float* out, int64_t hidden) {
  __shared__ float sums[THREADS];
  x += blockIdx.x * hidden;
  out += blockIdx.x * hidden;
  float sum = 0;
  for (int64_t i = threadIdx.x; i < hidden; i += THREADS) sum += x[i] * x[i];
  sums[threadIdx.x] = sum;
  for (int half = THREADS / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  __syncthreads();
  float scale = rsqrtf(sums[0] / hidden + 1e-6f);
  for (int64_t i = threadIdx.x; i < hidden; i += THREADS) out[i] = x[i] * scale * weight[i];
}

at::Tensor rms_norm(const at::Tensor& x, const at::Tensor& weight) {
  at::Tensor out = at::empty_like(x);
  // The mended launch is <<<x.size(0), THREADS, 0, c10::cuda::getCurrentCUDAStream()>>>.
  normalise<<<x.size(0), THREADS>>>(x.data_ptr<float>(), weight.data_ptr<float>(), out.data_ptr<float>(), x.size(1));
  return out;
}

TORCH_LIBRARY(example, library) { library.def("rms_norm(Tensor x, Tensor weight) -> Tensor"); }
TORCH_LIBRARY_IMPL(example, CUDA, library) { library.impl("rms_norm", rms_norm); }
