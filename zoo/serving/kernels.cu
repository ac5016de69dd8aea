// The kernels of cuda_kernels.py, which describes each fault. A launcher returns the CUDA error code.
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <math.h>

typedef long long Size;

constexpr int THREADS = 256, MOST_THREADS = 1024, TILE = 32;

static Size cdiv(Size a, Size b) { return (a + b - 1) / b; }
static Size at_most(Size a, Size b) { return a < b ? a : b; }

// Every thread gets the sum, or the maximum, of the block's values. The order is fixed.
template <bool MAXIMUM>
__device__ float block_reduce(float value) {
    __shared__ float values[MOST_THREADS];
    values[threadIdx.x] = value;
    __syncthreads();
    for (unsigned distance = blockDim.x / 2; distance > 0; distance /= 2) {
        if (threadIdx.x < distance) {
            float own = values[threadIdx.x], other = values[threadIdx.x + distance];
            values[threadIdx.x] = MAXIMUM ? fmaxf(own, other) : own + other;
        }
        __syncthreads();
    }
    float result = values[0];
    __syncthreads();
    return result;
}

__global__ void rms_norm_kernel(const __half* x, const __half* weight, __half* out, Size hidden, float eps) {
    Size row = blockIdx.x * hidden;
    float squares = 0;
    for (Size at = threadIdx.x; at < hidden; at += THREADS) {
        float h = __half2float(x[row + at]);
        squares += h * h;
    }
    float scale = 1.0f / sqrtf(block_reduce<false>(squares) / hidden + eps);
    for (Size at = threadIdx.x; at < hidden; at += THREADS)
        out[row + at] = __float2half(__half2float(x[row + at]) * scale * __half2float(weight[at]));
}

extern "C" int rms_norm(const __half* x, const __half* weight, __half* out, Size rows, Size hidden, float eps,
                        bool faulty, cudaStream_t stream) {
    rms_norm_kernel<<<rows, THREADS, 0, faulty ? cudaStream_t(0) : stream>>>(x, weight, out, hidden, eps);
    return cudaGetLastError();
}

__global__ void column_sums_kernel(const __half* x, float* out, Size rows, Size hidden) {
    Size column = Size(blockIdx.x) * THREADS + threadIdx.x;
    if (column >= hidden) return;
    float total = 0;
    for (Size row = blockIdx.y; row < rows; row += gridDim.y) total += __half2float(x[row * hidden + column]);
    atomicAdd(out + column, total);
}

extern "C" int column_sums(const __half* x, float* out, Size rows, Size hidden, bool faulty, cudaStream_t stream) {
    cudaMemsetAsync(out, 0, hidden * sizeof(float), faulty ? cudaStream_t(0) : stream);
    dim3 grid(cdiv(hidden, THREADS), at_most(cdiv(rows, 32), 1024));
    column_sums_kernel<<<grid, THREADS, 0, stream>>>(x, out, rows, hidden);
    return cudaGetLastError();
}

// The scale is `on_host` if `scale` is null.
__global__ void rescale_kernel(const __half* x, const __half* scale, float on_host, __half* out, Size count) {
    Size at = Size(blockIdx.x) * THREADS + threadIdx.x;
    if (at < count) out[at] = __float2half(__half2float(x[at]) * (scale ? __half2float(*scale) : on_host));
}

extern "C" int rescale(const __half* x, const __half* scale, float on_host, __half* out, Size count,
                       cudaStream_t stream) {
    rescale_kernel<<<cdiv(count, THREADS), THREADS, 0, stream>>>(x, scale, on_host, out, count);
    return cudaGetLastError();
}

__global__ void squares_kernel(const __half* x, float* sums, Size count, bool atomic) {
    float total = 0;
    for (Size at = Size(blockIdx.x) * THREADS + threadIdx.x; at < count; at += Size(gridDim.x) * THREADS) {
        float h = __half2float(x[at]);
        total += h * h;
    }
    total = block_reduce<false>(total);
    if (threadIdx.x != 0) return;
    if (atomic) atomicAdd(sums, total);
    else sums[blockIdx.x] = total;
}

__global__ void add_partials_kernel(const float* partials, float* out, Size blocks, bool one_each) {
    float total = 0;
    for (Size at = threadIdx.x; at < blocks; at += MOST_THREADS) {
        total += partials[at];
        if (one_each) break;
    }
    total = block_reduce<false>(total);
    if (threadIdx.x == 0) *out = total;
}

extern "C" int squared_norm(const __half* x, float* partials, float* out, Size count, Size blocks, bool atomic,
                            bool one_each, cudaStream_t stream) {
    if (atomic) cudaMemsetAsync(out, 0, sizeof(float), stream);
    squares_kernel<<<blocks, THREADS, 0, stream>>>(x, atomic ? out : partials, count, atomic);
    if (!atomic) add_partials_kernel<<<1, MOST_THREADS, 0, stream>>>(partials, out, blocks, one_each);
    return cudaGetLastError();
}

__global__ void paged_mean_kernel(const __half* cache, const int* table, const int* lens, __half* out, Size width,
                                  Size page, Size d, bool faulty) {
    Size sequence = blockIdx.x / d, column = blockIdx.x % d, length = lens[sequence];
    float total = 0;
    for (Size token = threadIdx.x; token < (faulty ? width * page : length); token += THREADS) {
        Size slot = table[sequence * width + token / page] * page + token % page;
        float weight = token < length ? 1.0f : 0.0f;
        total += weight * __half2float(cache[slot * d + column]);
    }
    total = block_reduce<false>(total);
    if (threadIdx.x == 0) out[blockIdx.x] = __float2half(total / length);
}

extern "C" int paged_mean(const __half* cache, const int* table, const int* lens, __half* out, Size batch, Size width,
                          Size page, Size d, bool faulty, cudaStream_t stream) {
    paged_mean_kernel<<<batch * d, THREADS, 0, stream>>>(cache, table, lens, out, width, page, d, faulty);
    return cudaGetLastError();
}

__global__ void softmax_kernel(const __half* x, __half* out, Size n, bool faulty) {
    Size first = blockIdx.x * n;
    Size bytes = faulty ? Size(__umul24(unsigned(first), sizeof(__half))) : first * Size(sizeof(__half));
    const __half* row = reinterpret_cast<const __half*>(reinterpret_cast<const char*>(x) + bytes);
    float top = -INFINITY, total = 0;
    for (Size at = threadIdx.x; at < n; at += THREADS) top = fmaxf(top, __half2float(row[at]));
    top = block_reduce<true>(top);
    for (Size at = threadIdx.x; at < n; at += THREADS) total += expf(__half2float(row[at]) - top);
    total = block_reduce<false>(total);
    for (Size at = threadIdx.x; at < n; at += THREADS)
        out[first + at] = __float2half(expf(__half2float(row[at]) - top) / total);
}

extern "C" int softmax(const __half* x, __half* out, Size rows, Size n, bool faulty, cudaStream_t stream) {
    softmax_kernel<<<rows, THREADS, 0, stream>>>(x, out, n, faulty);
    return cudaGetLastError();
}

__global__ void transpose_kernel(const __half* x, __half* out, Size rows, Size columns, Size across, bool faulty) {
    __shared__ float staged[TILE][TILE + 1];
    Size tile = faulty ? static_cast<unsigned short>(blockIdx.x) : blockIdx.x;
    Size top = tile / across * TILE, left = tile % across * TILE;
    int lane = threadIdx.x % TILE;
    for (int line = threadIdx.x / TILE; line < TILE; line += THREADS / TILE)
        if (top + line < rows && left + lane < columns)
            staged[line][lane] = __half2float(x[(top + line) * columns + left + lane]);
    __syncthreads();
    for (int line = threadIdx.x / TILE; line < TILE; line += THREADS / TILE)
        if (left + line < columns && top + lane < rows)
            out[(left + line) * rows + top + lane] = __float2half(staged[lane][line]);
}

extern "C" int transpose(const __half* x, __half* out, Size rows, Size columns, bool faulty, cudaStream_t stream) {
    Size across = cdiv(columns, TILE);
    transpose_kernel<<<cdiv(rows, TILE) * across, THREADS, 0, stream>>>(x, out, rows, columns, across, faulty);
    return cudaGetLastError();
}
