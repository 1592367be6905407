// Stands before every kernel. NVRTC has no standard headers, so it defines what they would.

typedef long long Int;
typedef unsigned long long Word;

#define DEVICE __device__ __forceinline__
#define KERNEL extern "C" __global__ void
#define MISSING __longlong_as_double(0x7ff8000000000000LL)
#define UNBOUNDED __longlong_as_double(0x7ff0000000000000LL)

template <class T> struct Vector {
    T* data;
    Int length;
    __device__ T& operator()(Int i) const { return data[i]; }
};

template <class T> struct Matrix {
    T* data;
    Int length, stride;
    __device__ T& operator()(Int i, Int j) const { return data[i * stride + j]; }
    __device__ Vector<T> operator()(Int i) const { return {data + i * stride, stride}; }
};

// Strips of bits are known by their addresses, so that equal and empty ones take no room.
template <> struct Matrix<Word> {
    const Int* strips;
    __device__ Word operator()(Int i, Int j) const { return reinterpret_cast<const Word*>(strips[i])[j]; }
};

// Such matrices, of `step` strips each.
template <class T> struct Cube {
    const Int* strips;
    Int step;
    __device__ Matrix<T> operator()(Int i) const { return {strips + i * step}; }
};

template <class T> DEVICE T* zeroed(T* record) { *record = T{}; return record; }

// The first argument wins a tie, and any comparison with a missing value. CUDA's own would drop the missing one.
template <class T> DEVICE T python_min(T a, T b) { return b < a ? b : a; }
template <class T> DEVICE T python_max(T a, T b) { return b > a ? b : a; }

DEVICE Int bits_of(double x) { union { double value; Int bits; } both{x}; return both.bits; }
DEVICE Int count_bits(Word word) { return __popcll(word); }
DEVICE Int lowest_bit(Word word) { return __ffsll(word) - 1; }
DEVICE Int thread_number() { return Int(blockIdx.x) * blockDim.x + threadIdx.x; }
DEVICE double* row_at(Int address) { return reinterpret_cast<double*>(address); }
