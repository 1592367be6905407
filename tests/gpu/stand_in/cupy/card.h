// As much of CUDA as the kernels use, for g++. Like NVRTC, it offers no standard header.

#define __device__
#define __global__
#define __forceinline__ inline

static struct { unsigned x; } blockIdx, blockDim, threadIdx;

static double __longlong_as_double(long long bits) { double x; __builtin_memcpy(&x, &bits, 8); return x; }
static int __popcll(unsigned long long word) { int n = 0; for (; word; word &= word - 1) ++n; return n; }
static int __ffsll(long long word) { return word ? __builtin_ctzll(word) + 1 : 0; }
static int __clzll(long long word) { return word ? __builtin_clzll(word) : 64; }
#define fabs __builtin_fabs
#ifdef FAULTY_SQRT
#define sqrt(x) double(float(__builtin_sqrt(x)))
#else
#define sqrt __builtin_sqrt
#endif
#define floor __builtin_floor

// A warp's threads run in order, so only the last can know the whole vote. The others get poison.
namespace card {
constexpr int MOST_BALLOTS = 64;
static struct { unsigned votes, voters; } ballots[MOST_BALLOTS];
static int turn, turns;
}

static unsigned __ballot_sync(unsigned mask, bool vote) {
    if (mask != 0xffffffffu || card::turn == card::MOST_BALLOTS) __builtin_trap();
    auto& ballot = card::ballots[card::turn++];
    if (card::turn > card::turns) card::turns = card::turn;
    ballot.votes |= unsigned(vote) << threadIdx.x % 32;
    return ++ballot.voters == 32 ? ballot.votes : 0x7b7b7b7bu;
}

namespace card {
template <int... I> struct Indices {};
template <class T> static T read(const char* cell) { static_assert(sizeof(T) == 8); T x; __builtin_memcpy(&x, cell, 8); return x; }

// Blocks run last to first, since a card promises no order. Returns a CUDA error number.
template <class... A, int... I>
static int run(void (*kernel)(A...), Indices<I...>, int blocks, int threads, const char* cells) {
    blockDim.x = threads;
    for (blockIdx.x = blocks; blockIdx.x--;)
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
            turn = 0;
            kernel(read<A>(cells + 8 * I)...);
            if (threadIdx.x % 32 < 31 && threadIdx.x + 1 < blockDim.x) continue;
            bool whole = true;  // a vote that part of a warp skips is undefined on a card
            for (; turns; ballots[turns] = {}) whole &= ballots[--turns].voters == 32;
            if (!whole) return 715;
        }
    return 0;
}

template <class... A> static int launch(void (*kernel)(A...), int blocks, int threads, const char* cells, int count) {
    return count == sizeof...(A) ? run(kernel, Indices<__integer_pack(sizeof...(A))...>{}, blocks, threads, cells) : 9;
}
}

#define LAUNCHER(name) \
    extern "C" int launch_##name(int blocks, int threads, const char* cells, int count) { \
        return card::launch(name, blocks, threads, cells, count); \
    }
