/* Distributions that take an unknown count of random numbers, for `real` as in elementary.h. An
 * element has a key of its own, and each `draw` has 64 counters under that key. */

/* From two numbers of 24 bits each, since a function's arguments share one type. */
FUNCTION u64 sampling_key(real high, real low) {
    return u64(u32(i32(high))) << 32 | u64(u32(i32(low)));
}

/* In (0, 1] */
FUNCTION real sampled_share(u64 key, i32 counter, real bits_apart) {
    u64 bits = philox(key, u64(u32(counter)));
    return (real(i32(u32(bits) >> 9)) + (real(i32(u32(bits >> 41))) + 0.5) * bits_apart) *
           bits_apart;
}
#define SHARE(counter) sampled_share(key, 64 * draw + (counter), real(1.0 / 8388608.0))

/* Marsaglia and Tsang's method. It refuses under one try in 20, so 20 tries are enough. */
FUNCTION real gamma_sample(real shape, u64 key, i32 draw) {
    real middle = shape + (shape < 1.0 ? 2.0 / 3.0 : -1.0 / 3.0), drawn = middle;
    for (i32 attempt = 0; attempt < 60; attempt += 3) {
        real normal = square_root(-2.0 * logarithm(SHARE(attempt))) *
                      sinusoid(2.0 * PI * SHARE(attempt + 1), 1, true);
        real root = 1.0 + normal / square_root(9.0 * middle), tried = middle * root * root * root;
        if (root > 0.0 && logarithm(SHARE(attempt + 2)) <
                              0.5 * normal * normal - middle * deviance(middle, tried)) {
            drawn = tried;
            break;
        }
    }
    return shape < 1.0 ? drawn * power(SHARE(63), 1.0 / shape) : drawn;
}

/* The median of `count` uniform numbers has a beta distribution, and settles half of them. */
FUNCTION real binomial_sample(real count, real probability, u64 key, i32 draw) {
    real successes = 0.0;
    for (; count > 32.0 && count < ENDLESS; draw += 2) {
        real rank = 1.0 + round_down(0.5 * count), below = gamma_sample(rank, key, draw);
        real median = below / (below + gamma_sample(count + 1.0 - rank, key, draw + 1));
        bool succeeds = median <= probability;
        successes = successes + (succeeds ? rank : real(0.0));
        count = succeeds ? count - rank : rank - 1.0;
        probability = succeeds ? (probability - median) / (1.0 - median) : probability / median;
    }
    for (i32 trial = 0; real(trial + 1) <= count && trial < 32; trial++)
        successes = successes + real(i32(SHARE(trial) <= probability));
    return is_nan(count + probability) ? UNDEFINED : successes;
}

/* Ahrens and Dieter's method: the time of many arrivals at once has a gamma distribution. */
FUNCTION real poisson_sample(real rate, u64 key) {
    real arrivals = 0.0;
    i32 draw = 0;
    if (!(rate < ENDLESS))
        return rate;
    for (; rate > 12.0; draw++) {
        real batch = round_down(0.875 * rate), time = gamma_sample(batch, key, draw);
        if (time > rate)
            return arrivals + binomial_sample(batch - 1.0, rate / time, key, draw + 1);
        arrivals = arrivals + batch;
        rate = rate - time;
    }
    real product = SHARE(0), limit = exponential(-rate);
    for (i32 counter = 1; product > limit && counter < 64; counter++) {
        product = product * SHARE(counter);
        arrivals = arrivals + 1.0;
    }
    return arrivals;
}
#undef SHARE
