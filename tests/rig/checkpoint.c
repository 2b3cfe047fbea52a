/* A stand-in for CUDA's checkpoint calls, which behaves as driver 580 did on an H200.

   A process uses CUDA if it has the folder /dev/shm/cuda/PID, and any other process gets error 3, as an OpenCL program
   does. The folder has the process's `state`, and these files if a test writes them:
     move_ms   how long Checkpoint and Restore take
     stuck     Lock times out
     managed   Checkpoint is not supported
     hang      no call returns
   The target carries out each call. So a call waits while the target is stopped or busy with an earlier call, and it
   completes even if the caller is killed. A Restore without room fails, and so does every Restore after it.
   The target names the thread that carries out the calls in the file `thread`. From the start of Checkpoint to the end
   of Restore the file `away` exists, and a real process would crash in a call such as cuStreamQuery. */
#include "table.h"
#include <dirent.h>
#include <sys/file.h>
#include <sys/wait.h>

enum { OK, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, OPERATING_SYSTEM = 304, ILLEGAL_STATE = 401, NOT_READY = 600, NOT_SUPPORTED = 801 };
enum { RUNNING, LOCKED, CHECKPOINTED };
typedef long long Number;

static char path[400];
#define PATH(...) (snprintf(path, sizeof path, __VA_ARGS__), path)
#define OWN(name) PATH("/dev/shm/cuda/%d/%s", pid, name)
#define ON_CARD(g) PATH("/sys/rig/%s/procs/%d", (g)->address, pid)
#define EACH_CARD(g) for (Gpu *g = gpus; g < gpus + gpu_count; g++)

static Number load(const char *name) {
    Number value = 0;
    FILE *file = fopen(name, "r");
    if (file && fscanf(file, "%lld", &value) != 1) value = 0;
    if (file) fclose(file);
    return value;
}
static void store(const char *name, Number value) {
    char text[32];
    int fd = open(name, O_WRONLY | O_CREAT, 0644), length = sprintf(text, "%lld", value);
    if (write(fd, text, length) == length) close(fd);
}
static int exists(const char *name) { return !access(name, F_OK); }

static int is_stopped(int pid) {
    char line[512] = "";
    int thread = load(OWN("thread"));
    FILE *file = fopen(PATH("/proc/%d/task/%d/stat", pid, thread), "r");
    if (file && !fgets(line, sizeof line, file)) *line = 0;
    if (file) fclose(file);
    return strstr(line, ") T ") || strstr(line, ") t ");
}

static Number free_bytes(Gpu *g) {
    Number left = (Number)g->memory_mib << 20;
    DIR *folder = opendir(PATH("/sys/rig/%s/procs", g->address));
    for (struct dirent *entry; (entry = readdir(folder));) {
        int pid = atoi(entry->d_name);
        if (pid && exists(PATH("/proc/%d/exe", pid))) left -= load(ON_CARD(g));
    }
    closedir(folder);
    return left;
}

/* The real driver reports the change at once, whereas the rig's sensors take up to one period. */
static void wait_for_sensors(Gpu *g) {
    for (int tries = 0; tries < 200; tries++, usleep(5000)) {
        Number used = ((Number)g->memory_mib << 20) - free_bytes(g);
        if (load(PATH("/sys/rig/%s/memory_used", g->address)) == used) return;
    }
}

static int lock(int pid) { return exists(OWN("stuck")) ? NOT_READY : OK; }
static int unlock(int pid) { return OK; }
static int checkpoint(int pid) {
    if (exists(OWN("managed"))) return NOT_SUPPORTED;
    store(OWN("away"), 1);
    usleep(1000 * load(OWN("move_ms")));
    EACH_CARD(g) {
        Number size = load(ON_CARD(g));
        unlink(ON_CARD(g));
        store(OWN(g->address), size);
        if (size) wait_for_sensors(g);
    }
    return OK;
}
static int restore(int pid) {
    if (exists(OWN("lost"))) return OPERATING_SYSTEM;
    usleep(1000 * load(OWN("move_ms")));
    EACH_CARD(g) {
        Number size = load(OWN(g->address));
        if (size && size > free_bytes(g)) return store(OWN("lost"), 1), OUT_OF_MEMORY;
    }
    EACH_CARD(g) {
        Number size = load(OWN(g->address));
        if (size) store(ON_CARD(g), size);
        unlink(OWN(g->address));
        if (size) wait_for_sensors(g);
    }
    unlink(OWN("away"));
    return OK;
}

/* Wait until the target can take a call, and return a descriptor that keeps other calls out, or -1. */
static int begin(int pid) {
    int turn = exists(PATH("/proc/%d/exe", pid)) ? open(OWN(""), O_RDONLY) : -1;
    read_table();
    while (turn >= 0 && (is_stopped(pid) || exists(OWN("hang")))) usleep(10000);
    if (turn >= 0) flock(turn, LOCK_EX);
    return turn;
}

static int change(int pid, int from, int to, int (*work)(int)) {
    int turn = begin(pid), result[2], code = ILLEGAL_STATE;
    if (turn < 0) return NOT_INITIALIZED;
    if (load(OWN("state")) == from && !pipe(result)) {
        if (!fork()) {  /* this process stands for the target's thread, and has none of the caller's locks */
            setsid();
            for (int fd = 0; fd < 1024; fd++) if (fd != turn && fd != result[1]) close(fd);
            if (!(code = work(pid))) store(OWN("state"), to);
            _exit(write(result[1], &code, sizeof code) < 0);
        }
        close(result[1]);
        if (read(result[0], &code, sizeof code) < 1) code = OPERATING_SYSTEM;
        close(result[0]);
        wait(NULL);
    }
    close(turn);
    return code;
}

int cuCheckpointProcessGetState(int pid, int *state) {
    int turn = begin(pid);
    if (turn < 0) return NOT_INITIALIZED;
    *state = load(OWN("state"));
    close(turn);
    return OK;
}
int cuCheckpointProcessGetRestoreThreadId(int pid, int *thread) { return (*thread = load(OWN("thread"))) ? OK : NOT_INITIALIZED; }
int cuCheckpointProcessLock(int pid, void *arguments) { return change(pid, RUNNING, LOCKED, lock); }
int cuCheckpointProcessCheckpoint(int pid, void *arguments) { return change(pid, LOCKED, CHECKPOINTED, checkpoint); }
int cuCheckpointProcessRestore(int pid, void *arguments) { return change(pid, CHECKPOINTED, LOCKED, restore); }
int cuCheckpointProcessUnlock(int pid, void *arguments) { return change(pid, LOCKED, RUNNING, unlock); }
