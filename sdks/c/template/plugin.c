// A Weirhouse plugin in freestanding C. It takes the host name out of each row's URL.
//
// There is no SDK and no C library. wit/README.md gives the layout of each struct below, and the other functions that
// the host offers.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The contract's types.

typedef struct {
    const char *bytes;
    uint32_t len;
} String;

// Any other list, of the items that a comment names.
typedef struct {
    const void *items;
    uint32_t len;
} List;

enum { KIND_TEXT = 7 };

typedef struct {
    String name;
    uint8_t kind;
    uint32_t kind_payload;
    bool nullable;
} Field;

typedef struct {
    uint32_t len;
    List validity; // bytes
    List offsets;  // bytes
    List values;   // bytes
} Column;

typedef struct {
    String name;
    List computed; // Field
    List copied;   // String
} Output;

typedef struct {
    uint32_t len;
    List columns; // Column
    bool has_origins;
    List origins; // uint32_t
} Rows;

typedef struct {
    uint32_t row;
    String reason;
} Reject;

typedef struct {
    bool is_error;
    union {
        struct {
            List reads;   // Field
            List outputs; // Output
        } plan;
        struct {
            List outputs; // Rows
            List rejects; // Reject
        } outcome;
        String error;
    };
} Result;

#define STRING(literal) {literal, sizeof(literal) - 1}
#define LIST(array) {array, sizeof(array) / sizeof((array)[0])}
#define EXPORT(name) __attribute__((export_name(name)))

// Memory. Each allocation follows the last, and all are freed together when a call is over.

enum { PAGE_BYTES = 65536, ALIGNMENT = 8 };

// The linker puts this after the stack and the static data.
extern char __heap_base;
static uint64_t used_bytes;

static void *allocate(uint64_t size) {
    uintptr_t start = (uintptr_t)&__heap_base + used_bytes;
    used_bytes += (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;

    uint64_t needed_pages = ((uintptr_t)&__heap_base + used_bytes) / PAGE_BYTES + 1;
    size_t pages = __builtin_wasm_memory_size(0);
    if (needed_pages > pages && __builtin_wasm_memory_grow(0, needed_pages - pages) == SIZE_MAX) {
        __builtin_trap();
    }
    return (void *)start;
}

// The host calls this for room to put a call's arguments in.
EXPORT("cabi_realloc")
void *reallocate(void *old, size_t old_size, size_t alignment, size_t size) {
    (void)alignment;
    void *memory = allocate(size);
    __builtin_memcpy(memory, old, old_size < size ? old_size : size);
    return memory;
}

// The host calls these once it has read a result.
EXPORT("cabi_post_weirhouse:plugin/view@1.1.0#configure")
void after_configure(const Result *result) {
    (void)result;
    used_bytes = 0;
}

EXPORT("cabi_post_weirhouse:plugin/view@1.1.0#transform")
void after_transform(const Result *result) {
    (void)result;
    used_bytes = 0;
}

// The plugin itself.

static const Field READS[] = {{.name = STRING("url"), .kind = KIND_TEXT}};
static const Field COMPUTED[] = {{.name = STRING("host"), .kind = KIND_TEXT}};
// These are gathered by the host, and never enter the sandbox.
static const String COPIED[] = {STRING("ts"), STRING("user_id")};
static const Output OUTPUTS[] = {{STRING("visits"), LIST(COMPUTED), LIST(COPIED)}};

EXPORT("weirhouse:plugin/view@1.1.0#configure")
const Result *configure(const char *config, uint32_t config_len, const Field *source, uint32_t source_len) {
    static const Result PLAN = {.plan = {LIST(READS), LIST(OUTPUTS)}};
    static const Result REFUSAL = {.is_error = true, .error = STRING("it takes no `config`; remove that")};
    (void)config;
    (void)source;
    (void)source_len;

    // A step without a config gets "{}".
    if (config_len > 2) {
        return &REFUSAL;
    }
    return &PLAN;
}

// Finds what is between the URL's "://" and the next '/'.
static bool find_host(String url, String *host) {
    for (uint32_t start = 3; start <= url.len; start++) {
        if (url.bytes[start - 3] == ':' && url.bytes[start - 2] == '/' && url.bytes[start - 1] == '/') {
            uint32_t end = start;
            while (end < url.len && url.bytes[end] != '/') {
                end++;
            }
            *host = (String){url.bytes + start, end - start};
            return true;
        }
    }
    return false;
}

static String text_at(const Column *column, uint32_t row) {
    // These are aligned, since `allocate` made room for them.
    const uint32_t *offsets = column->offsets.items;
    const char *values = column->values.items;
    return (String){values + offsets[row], offsets[row + 1] - offsets[row]};
}

// `columns` has one for each field of READS.
EXPORT("weirhouse:plugin/view@1.1.0#transform")
const Result *transform(uint32_t row_count, const Column *columns, uint32_t column_count) {
    (void)column_count;
    const Column *urls = &columns[0];

    // Each row gives one visit or one reject, and a host is no longer than its URL.
    char *hosts = allocate(urls->values.len);
    uint32_t *offsets = allocate((row_count + 1) * sizeof(uint32_t));
    uint32_t *origins = allocate(row_count * sizeof(uint32_t));
    Reject *rejects = allocate(row_count * sizeof(Reject));
    uint32_t visit_count = 0;
    uint32_t reject_count = 0;
    offsets[0] = 0;

    for (uint32_t row = 0; row < row_count; row++) {
        String host;
        if (!find_host(text_at(urls, row), &host)) {
            rejects[reject_count] = (Reject){row, STRING("url has no host")};
            reject_count++;
            continue;
        }
        __builtin_memcpy(hosts + offsets[visit_count], host.bytes, host.len);
        offsets[visit_count + 1] = offsets[visit_count] + host.len;
        origins[visit_count] = row;
        visit_count++;
    }

    // The host reads these after the call has returned, so they cannot be on the stack.
    static Column host_column;
    static Rows visits;
    static Result result;
    host_column = (Column){
        .len = visit_count,
        .offsets = {offsets, (visit_count + 1) * sizeof(uint32_t)},
        .values = {hosts, offsets[visit_count]},
    };
    visits = (Rows){
        .len = visit_count,
        .columns = {&host_column, 1},
        .has_origins = true,
        .origins = {origins, visit_count},
    };
    result = (Result){.outcome = {.outputs = {&visits, 1}, .rejects = {rejects, reject_count}}};
    return &result;
}
