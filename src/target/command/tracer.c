/* Lists the kernels of a program that knows nothing of us. CUDA's driver loads this library when
 * CUDA_INJECTION64_PATH names it, and it appends CUPTI's activity records to WATTBENCH_REGIONS.
 *
 * It declares what it needs of cupti_activity.h, so that it builds without CUDA's toolkit. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { CONCURRENT_KERNEL = 10, FLUSH_FORCED = 1, NO_MORE_RECORDS = 12 };
enum { BUFFER_BYTES = 1 << 18, NAME_BYTES = 4000, MAX_DEVICES = 64, UUID_BYTES = 48 };

/* Room for the million kernels that are kept. The log may lie in memory that the job pays for. */
enum { MAX_LOG_BYTES = 128 << 20 };
/* Under a limit on a file's size, this much is left for the lines of other writers. */
enum { SPARE_BYTES = 1 << 20 };
enum { NAME_SLOTS = 1 << 14, FLUSH_EVERY_MS = 500, WAKE_EVERY_MS = 20 };

/* How every version of CUpti_ActivityKernel in CUDA 12 and 13 begins. */
struct kernel_record {
    uint32_t kind, unused_a[3];
    uint64_t start, end, completed;
    uint32_t device, unused_b[13];
    int64_t grid;
    const char *name;
};

typedef void (*on_request)(uint8_t **, size_t *, size_t *);
typedef void (*on_complete)(void *, uint32_t, uint8_t *, size_t, size_t);

static int (*next_record)(uint8_t *, size_t, struct kernel_record **);
static int (*count_dropped)(void *, uint32_t, size_t *);
static int (*flush_all)(uint32_t);
static int (*disable)(int);
static int log_file = -1;
static pid_t owner;
/* Unix time less CUPTI's. */
static int64_t offset_ns;

/* Guards the log and the three below. */
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;
static int is_full;
static uint64_t written_names[NAME_SLOTS];
/* By this process's own ordinals, which its CUDA_VISIBLE_DEVICES decides. */
static char devices[MAX_DEVICES][UUID_BYTES];

/* Guards calls into CUDA and CUPTI against the program's exit. */
static pthread_mutex_t flushing = PTHREAD_MUTEX_INITIALIZER;
static int has_finished, has_uuids;

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = malloc(BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
}

/* A write past the limit on a file's size would kill the program. */
static int has_room(size_t length, size_t most_bytes, size_t spare_bytes) {
    struct stat log;
    struct rlimit limit;
    if (fstat(log_file, &log) || getrlimit(RLIMIT_FSIZE, &limit)) return 0;
    const size_t bytes = (size_t)log.st_size + length;
    return bytes <= most_bytes && bytes + spare_bytes <= limit.rlim_cur;
}

/* Whole lines go out in one write, so those of several processes never mix. */
static void write_status(const char *line) {
    const size_t length = strlen(line);
    if (has_room(length, SIZE_MAX, 0) && write(log_file, line, length) < 0) return;
}

static void write_kernels(const char *lines, size_t length) {
    if (is_full || length == 0) return;
    is_full = !has_room(length, MAX_LOG_BYTES, SPARE_BYTES) ||
              write(log_file, lines, length) != (ssize_t)length;
    if (is_full) write_status("\nfull\n");
}

/* FNV-1a. */
static uint64_t key_of(const char *name) {
    uint64_t key = 14695981039346656037u;
    for (; *name; ++name) key = (key ^ (uint8_t)*name) * 1099511628211u;
    return key;
}

static void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    static char lines[8 * NAME_BYTES];
    size_t length = 0, dropped = 0, unfinished = 0;
    struct kernel_record *record = NULL;
    int status = NO_MORE_RECORDS;
    (void)size;
    pthread_mutex_lock(&writing);
    while (used > 0 && (status = next_record(buffer, used, &record)) == 0) {
        if (record->kind != CONCURRENT_KERNEL) continue;
        if (record->start == 0 || record->end < record->start || record->device >= MAX_DEVICES) {
            ++unfinished;
            continue;
        }
        if (length + NAME_BYTES + 200 > sizeof lines) {
            write_kernels(lines, length);
            length = 0;
        }
        /* A name can be thousands of bytes long, so launches refer to it by a key. */
        const char *name = record->name ? record->name : "unnamed";
        const unsigned long long key = key_of(name);
        if (written_names[key % NAME_SLOTS] != key) {
            written_names[key % NAME_SLOTS] = key;
            length += sprintf(lines + length, "name %llx %.*s\n", key, NAME_BYTES, name);
        }
        length += sprintf(lines + length, "kernel %lld %lld %s %llx\n",
                          (long long)record->start + offset_ns, (long long)record->end + offset_ns,
                          devices[record->device], key);
    }
    write_kernels(lines, length);
    /* An incomplete record hides all that follow it in its buffer. */
    unfinished += status != NO_MORE_RECORDS;
    count_dropped(context, stream, &dropped);
    if (dropped + unfinished > 0) {
        write_kernels(lines, sprintf(lines, "dropped %zu\n", dropped + unfinished));
    }
    pthread_mutex_unlock(&writing);
    free(buffer);
}

/* Until the driver can be asked, a card is known as the environment names it. */
static void name_devices_as_listed(void) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    for (int ordinal = 0; ordinal < MAX_DEVICES; ++ordinal) {
        list = list ? list + strspn(list, ", ") : NULL;
        const int length = list ? (int)strcspn(list, ", ") : 0;
        if (length > 0) snprintf(devices[ordinal], UUID_BYTES, "%.*s", length, list);
        else snprintf(devices[ordinal], UUID_BYTES, "%d", ordinal);
        if (list) list += length;
    }
}

/* The driver answers only once cuInit, within which this library is loaded, has returned. */
static void name_devices_by_uuid(void) {
    void *cuda = has_uuids ? NULL : dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (!cuda && !has_uuids) cuda = dlopen("libcuda.so", RTLD_NOW | RTLD_NOLOAD);
    if (!cuda) return;
    int (*get_count)(int *) = dlsym(cuda, "cuDeviceGetCount");
    int (*get_device)(int *, int) = dlsym(cuda, "cuDeviceGet");
    /* Unlike its second version, this gives the whole card's for a MIG instance. */
    int (*get_uuid)(uint8_t *, int) = dlsym(cuda, "cuDeviceGetUuid");
    int count = 0;
    has_uuids = get_count && get_device && get_uuid && get_count(&count) == 0;
    for (int ordinal = 0, device; has_uuids && ordinal < count && ordinal < MAX_DEVICES; ++ordinal) {
        uint8_t uuid[16];
        if (get_device(&device, ordinal) || get_uuid(uuid, device)) continue;
        pthread_mutex_lock(&writing);
        char *end = devices[ordinal] + sprintf(devices[ordinal], "GPU-");
        for (int n = 0; n < 16; ++n) {
            end += sprintf(end, n == 4 || n == 6 || n == 8 || n == 10 ? "-%02x" : "%02x", uuid[n]);
        }
        pthread_mutex_unlock(&writing);
    }
    dlclose(cuda);
}

/* A program that is killed then loses only the kernels whose buffer was still in use. */
static void *keep_flushing(void *unused) {
    for (int waited_ms = 0, is_over = 0; !is_over; waited_ms += WAKE_EVERY_MS) {
        nanosleep(&(struct timespec){0, WAKE_EVERY_MS * 1000000}, NULL);
        pthread_mutex_lock(&flushing);
        if (!has_finished) name_devices_by_uuid();
        if (!has_finished && waited_ms >= FLUSH_EVERY_MS) {
            flush_all(0);
            waited_ms = 0;
        }
        pthread_mutex_lock(&writing);
        is_over = has_finished || is_full;
        pthread_mutex_unlock(&writing);
        if (is_over && !has_finished && disable) disable(CONCURRENT_KERNEL);
        pthread_mutex_unlock(&flushing);
    }
    return unused;
}

/* The program's signals must go to its own threads. */
static void start_flushing(void) {
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, keep_flushing, NULL) == 0) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void finish(void) {
    /* A forked child inherits this handler, and no usable CUDA. */
    if (getpid() != owner) return;
    pthread_mutex_lock(&flushing);
    has_finished = 1;
    name_devices_by_uuid();
    flush_all(FLUSH_FORCED);
    pthread_mutex_unlock(&flushing);
    write_status("finished\n");
}

/* The program's own CUPTI if it has one, as PyTorch does: two in one process conflict. */
static void *open_cupti(void) {
    const char *names[] = {"libcupti.so.13", "libcupti.so.12"}, *found = getenv("WATTBENCH_CUPTI");
    void *cupti = NULL;
    for (int n = 0; n < 2 && !cupti; ++n) cupti = dlopen(names[n], RTLD_NOW | RTLD_NOLOAD);
    return cupti || !found ? cupti : dlopen(found, RTLD_NOW);
}

int InitializeInjection(void) {
    const char *path = getenv("WATTBENCH_REGIONS");
    if (log_file >= 0 || !path) return 1;
    log_file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (log_file < 0) return 1;
    void *cupti = open_cupti();
    if (!cupti) {
        write_status("failed CUPTI cannot be loaded\n");
        return 1;
    }
    int (*use_buffers)(on_request, on_complete) = dlsym(cupti, "cuptiActivityRegisterCallbacks");
    int (*enable)(int) = dlsym(cupti, "cuptiActivityEnable");
    int (*timestamp)(uint64_t *) = dlsym(cupti, "cuptiGetTimestamp");
    next_record = dlsym(cupti, "cuptiActivityGetNextRecord");
    count_dropped = dlsym(cupti, "cuptiActivityGetNumDroppedRecords");
    flush_all = dlsym(cupti, "cuptiActivityFlushAll");
    disable = dlsym(cupti, "cuptiActivityDisable");
    if (!(use_buffers && enable && timestamp && next_record && count_dropped && flush_all)) {
        write_status("failed the library is not CUPTI\n");
        return 1;
    }
    name_devices_as_listed();
    uint64_t theirs_ns = 0;
    struct timespec now;
    int error = use_buffers(give_buffer, take_buffer);
    if (!error) error = enable(CONCURRENT_KERNEL);
    if (!error) error = timestamp(&theirs_ns);
    if (error) {
        char line[64];
        snprintf(line, sizeof line, "failed CUPTI's error %d\n", error);
        write_status(line);
        return 1;
    }
    clock_gettime(CLOCK_REALTIME, &now);
    offset_ns = now.tv_sec * 1000000000ll + now.tv_nsec - (int64_t)theirs_ns;
    /* CUPTI's time is Unix time except under WSL, and then this is only the delay of the call. */
    if (llabs(offset_ns) < 1000000000) offset_ns = 0;
    owner = getpid();
    atexit(finish);
    start_flushing();
    write_status("tracing\n");
    return 1;
}
