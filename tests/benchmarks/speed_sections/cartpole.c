/* CartPole-v1 with same-step autoreset, in float32, written so that the compiler vectorises it.
 *
 * It uses what only a human port can know: the angle stays small, so two short series give its
 * sine and cosine, and few lanes end in a step, so only those are reset, from one shared generator.
 * `state` holds four rows of `count` numbers, and `count` is a multiple of 64.
 */
#include <math.h>
#include <stdint.h>
#include <string.h>

#define GRAVITY 9.8f
#define POLE_MASS 0.1f
#define PER_MASS (1 / 1.1f)
#define LENGTH 0.5f
#define FORCE 10.0f
#define TAU 0.02f
#define X_LIMIT 2.4f
#define ANGLE_LIMIT 0.20943951f
#define TIME_LIMIT 500

static inline uint64_t splitmix64(uint64_t *seed) {
    uint64_t z = *seed += 0x9E3779B97F4A7C15u;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    return z ^ z >> 31;
}

static inline void restart(long lane, long count, uint64_t *seed, float *state, int32_t *elapsed,
                           float *obs) {
    uint64_t a = splitmix64(seed), b = splitmix64(seed);
    int32_t bits[4] = {a, a >> 32, b, b >> 32};
    for (int k = 0; k < 4; k++)
        state[k * count + lane] = obs[4 * lane + k] = bits[k] * (0.05f / 2147483648.0f);
    elapsed[lane] = 0;
}

/* Inlining would lose the promise of `restrict`. */
__attribute__((noinline)) static void
advance(long count, float *restrict xs, float *restrict speeds, float *restrict angles,
        float *restrict spins, int32_t *restrict elapsed, const int32_t *restrict actions,
        float *restrict obs) {
    for (long i = 0; i < count; i++) {
        float angle = angles[i], spin = spins[i], square = angle * angle;
        float sine = angle + angle * square * (-1.0f / 6 + square * (1.0f / 120));
        float cosine = 1 + square * (-0.5f + square * (1.0f / 24 - square * (1.0f / 720)));
        float force = actions[i] * (2 * FORCE) - FORCE;
        float push = (force + POLE_MASS * LENGTH * spin * spin * sine) * PER_MASS;
        float spin_rate = (GRAVITY * sine - cosine * push) /
                          (LENGTH * 4 / 3 - LENGTH * POLE_MASS * PER_MASS * cosine * cosine);
        float speed_rate = push - POLE_MASS * LENGTH * PER_MASS * spin_rate * cosine;
        obs[4 * i] = xs[i] += TAU * speeds[i];
        obs[4 * i + 1] = speeds[i] += TAU * speed_rate;
        obs[4 * i + 2] = angles[i] = angle + TAU * spin;
        obs[4 * i + 3] = spins[i] = spin + TAU * spin_rate;
        elapsed[i]++;
    }
}

__attribute__((noinline)) static void
judge(long count, const float *restrict xs, const float *restrict angles,
      const int32_t *restrict elapsed, float *restrict reward, uint8_t *restrict terminated,
      uint8_t *restrict truncated) {
    for (long i = 0; i < count; i++) {
        reward[i] = 1;
        terminated[i] = (fabsf(xs[i]) > X_LIMIT) | (fabsf(angles[i]) > ANGLE_LIMIT);
        truncated[i] = elapsed[i] >= TIME_LIMIT;
    }
}

/* One bit for each of 64 lanes. The product gathers the low bits of eight little-endian bytes. */
static inline uint64_t ended_lanes(const uint8_t *terminated, const uint8_t *truncated) {
    uint64_t lanes = 0, a, b;
    for (int i = 0; i < 64; i += 8) {
        memcpy(&a, terminated + i, 8);
        memcpy(&b, truncated + i, 8);
        lanes |= ((a | b) * 0x0102040810204080u >> 56) << i;
    }
    return lanes;
}

void reset(long count, uint64_t *seed, float *state, int32_t *elapsed, float *obs) {
    for (long lane = 0; lane < count; lane++)
        restart(lane, count, seed, state, elapsed, obs);
}

void run(long steps, long count, uint64_t *restrict seed, float *state, int32_t *elapsed,
         const int32_t *actions, float *obs, float *reward, uint8_t *terminated,
         uint8_t *truncated) {
    float *angles = state + 2 * count;
    for (long t = 0; t < steps * count; t += count) {
        advance(count, state, state + count, angles, angles + count, elapsed, actions + t,
                obs + 4 * t);
        judge(count, state, angles, elapsed, reward + t, terminated + t, truncated + t);
        for (long block = 0; block < count; block += 64) {
            uint64_t lanes = ended_lanes(terminated + t + block, truncated + t + block);
            for (; lanes; lanes &= lanes - 1)
                restart(block + __builtin_ctzll(lanes), count, seed, state, elapsed, obs + 4 * t);
        }
    }
}
