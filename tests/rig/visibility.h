/* Which GPUs each vendor's OpenCL runtime would list, and in what order. */

typedef struct { Gpu *gpu[MAX_GPUS]; int count; } List;

static int holds(const List *list, Gpu *g) {
    for (int i = 0; i < list->count; i++) if (list->gpu[i] == g) return 1;
    return 0;
}

/* One entry of a mask: an index, or "GPU-" and a prefix of exactly one UUID. */
static Gpu *entry(const List *from, const char *text) {
    char *end, uuid[48];
    long index = strtol(text, &end, 10);
    if (end != text && !*end) return index >= 0 && index < from->count ? from->gpu[index] : NULL;
    Gpu *found = NULL;
    for (int i = 0; i < from->count && strlen(text) > 4; i++) {
        Gpu *g = from->gpu[i];
        if (IS(g->driver, "nvidia")) snprintf(uuid, sizeof uuid, "GPU-%s", g->uuid);
        else if (g->has_unique_id) snprintf(uuid, sizeof uuid, "GPU-%.8s%.4s%.4s", g->uuid, g->uuid + 9, g->uuid + 14);
        else continue;
        if (strncasecmp(uuid, text, strlen(text))) continue;
        if (found) return NULL;
        found = g;
    }
    return found;
}

enum { REPEAT_EMPTIES, REPEAT_ENDS, REPEAT_SKIPPED };
static List masked(List from, const char *variable, int on_repeat) {
    if (!getenv(variable)) return from;
    List kept = {0};
    char *copy = strdup(getenv(variable)), *rest = copy;
    for (char *item; (item = strsep(&rest, ","));) {
        Gpu *g = entry(&from, item);
        if (g && !holds(&kept, g)) kept.gpu[kept.count++] = g;
        else if (g && on_repeat == REPEAT_SKIPPED) continue;
        else { if (g && on_repeat == REPEAT_EMPTIES) kept.count = 0; break; }
    }
    free(copy);
    return kept;
}

/* A mask that filters without reordering, and skips what is out of range. */
static List filtered(List from, const char *indices) {
    List kept = {0};
    for (int i = 0; i < from.count; i++)
        for (const char *at = indices; at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL)
            if (*at >= '0' && *at <= '9' && atoi(at) == i && !holds(&kept, from.gpu[i])) kept.gpu[kept.count++] = from.gpu[i];
    return kept;
}

/* A runtime touches every GPU whose node it can open, before it looks at any mask. */
static void take(List *list, Gpu *g) {
    if (IS(g->fault, "wedged")) block();
    if (!IS(g->fault, "lost") && !IS(g->fault, "unlisted")) list->gpu[list->count++] = g;
}

static int fastest_first(const void *a, const void *b) {
    int faster = (int)(*(Gpu *const *)b)->units - (int)(*(Gpu *const *)a)->units;
    return faster ? faster : by_address(a, b);
}

static List nvidia_gpus(void) {
    List all = {0};
    if (open_node("/dev/nvidiactl", 0) || open_node("/dev/nvidia-uvm", 0) || !access("/sys/rig/mismatch", F_OK)) return all;
    for (Gpu *g = gpus; g < gpus + gpu_count; g++)
        if (IS(g->driver, "nvidia") && !open_node("/dev/nvidia%u", g->minor)) take(&all, g);
    const char *order = getenv("CUDA_DEVICE_ORDER");
    qsort(all.gpu, all.count, sizeof *all.gpu, order && IS(order, "PCI_BUS_ID") ? by_address : fastest_first);
    return masked(all, "CUDA_VISIBLE_DEVICES", REPEAT_EMPTIES);
}

static List amd_gpus(void) {
    List all = {0}, none = {0};
    if (open_node("/dev/kfd", 0)) return none;
    for (Gpu *g = gpus; g < gpus + gpu_count; g++) {
        if (!IS(g->driver, "amdgpu")) continue;
        int error = open_node("/dev/dri/renderD%u", g->render);
        if (!error) take(&all, g);
        else if (error != ENOENT && error != EPERM) return none;
    }
    return masked(masked(all, "ROCR_VISIBLE_DEVICES", REPEAT_ENDS), "GPU_DEVICE_ORDINAL", REPEAT_SKIPPED);
}

static List openable(const char *driver, const char *other) {
    List all = {0};
    for (Gpu *g = gpus; g < gpus + gpu_count; g++)
        if ((IS(g->driver, driver) || IS(g->driver, other)) && !open_node("/dev/dri/renderD%u", g->render)) take(&all, g);
    return all;
}

static int discrete_first(const void *a, const void *b) {
    int integrated = !(*(Gpu *const *)a)->bus - !(*(Gpu *const *)b)->bus;
    return integrated ? integrated : by_address(a, b);
}

static List intel_gpus(void) {
    List all = openable("i915", "xe");
    const char *mask = getenv("ZE_AFFINITY_MASK"), *order = getenv("ZE_ENABLE_PCI_ID_DEVICE_ORDER");
    qsort(all.gpu, all.count, sizeof *all.gpu, order && IS(order, "1") ? by_address : discrete_first);
    return mask && *mask ? filtered(all, mask) : all;
}

static List rusticl_gpus(void) { /* radeonsi only */
    const char *enabled = getenv("RUSTICL_ENABLE"), *at = enabled ? strstr(enabled, "radeonsi") : NULL;
    if (!at) return (List){0};
    List all = openable("amdgpu", "");
    char indices[256] = "";
    return sscanf(at, "radeonsi:%255[0-9,]", indices) == 1 ? filtered(all, indices) : all;
}
