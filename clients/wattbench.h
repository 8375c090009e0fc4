/* Names regions of a program for Wattbench. Outside `wattbench monitor` or `run` it does nothing.
 *
 *     cudaDeviceSynchronize();
 *     long long start_ns = wattbench_begin();
 *     ...
 *     cudaDeviceSynchronize();
 *     wattbench_end(start_ns, "solve");
 *
 * A GPU runs behind the program, so wait for it at both ends. Regions may nest, and come from any
 * thread or process. For C11 and C++; `wattbench helper c` prints this file. MIT or Apache-2.0. */
#ifndef WATTBENCH_H
#define WATTBENCH_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#ifdef __unix__
#include <sys/resource.h>
#include <unistd.h>
#endif

static inline long long wattbench_begin(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Gives 0, or -1 if the region could not be written. A name is cut at 400 bytes. The region did
 * `count` of `unit`, a word such as "tokens", unless that is NULL. */
static inline int wattbench_end_with_work(long long start_ns, const char *name, double count,
                                          const char *unit) {
    const char *path = getenv("WATTBENCH_REGIONS");
    if (!path) return 0;
    char line[512];
    snprintf(line, sizeof line, "region %lld %lld %.400s", start_ns, wattbench_begin(), name);
    for (char *at = line; *at; ++at) {
        if (*at == '\n' || *at == '\r') *at = ' ';
    }
    FILE *regions = fopen(path, "ab");
    if (!regions) return -1;
#ifdef __unix__
    /* A write past the limit on a file's size would kill the program. */
    struct rlimit limit;
    if (fseek(regions, 0, SEEK_END) != 0 || getrlimit(RLIMIT_FSIZE, &limit) != 0 ||
        (rlim_t)ftell(regions) + 65536 > limit.rlim_cur) {
        fclose(regions);
        return -1;
    }
    fprintf(regions, "process %ld\n", (long)getpid());
#endif
    if (unit) fprintf(regions, "work %.0f %.64s\n", count, unit);
    /* The lines leave in one write, at the close, so those of several processes never mix. */
    const int written = fprintf(regions, "%s\n", line);
    return fclose(regions) == 0 && written > 0 ? 0 : -1;
}

static inline int wattbench_end(long long start_ns, const char *name) {
    return wattbench_end_with_work(start_ns, name, 0, NULL);
}

#endif
