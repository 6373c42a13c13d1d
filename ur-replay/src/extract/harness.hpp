// Runs a launch through oneAPI Unified Runtime (UR). It opens the loader itself, so it needs none of UR's headers.
#pragma once
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <set>
#include <string>
#include <vector>

using Word = uint64_t;
using Handle = Word;
using Bytes = std::vector<unsigned char>;

struct Constant { Word id; Bytes value; };
struct Metadata { const char *name; Word kind, size; bool is_number; Bytes value; };
struct Module { const char *file; bool is_binary; const char *options; std::vector<Constant> constants; std::vector<Metadata> metadata; };

struct Memory {
    enum { USM, HOST_ADDRESS, BUFFER, GLOBAL } home;
    Word start, size;  // The start of a buffer is its handle, and that of a device global is its program.
    int guard = -1;    // The byte that lies around it, if any does.
    const char *name = nullptr;
    Word at(int64_t offset) const { return start + offset; }
};

struct Argument {
    enum { VALUE, POINTER, BUFFER, LOCAL } kind;  // In the order of ur_exp_kernel_arg_type_t.
    Word index, size, word;
    Bytes bytes;
};

inline Argument pointer(Word index, Word address) { return {Argument::POINTER, index, 8, address, {}}; }
inline Argument buffer(Word index, Handle buffer) { return {Argument::BUFFER, index, 8, buffer, {}}; }
inline Argument local(Word index, Word size) { return {Argument::LOCAL, index, size, 0, {}}; }

struct Inside { Word offset, address; };

inline Argument value(Word index, Bytes bytes, std::vector<Inside> pointers) {
    for (auto &it : pointers) memcpy(&bytes[it.offset], &it.address, 8);
    return {Argument::VALUE, index, bytes.size(), 0, bytes};
}

inline Bytes repeated(Bytes pattern, Word size) {
    Bytes all(size);
    for (Word at = 0; at < size; at++) all[at] = pattern[at % pattern.size()];
    return all;
}

template <class T> T load_as(const unsigned char *from) {
    T value;
    memcpy(&value, from, sizeof value);
    return value;
}

// XXH64, with a seed of 0.
inline Word hash(const unsigned char *at, Word size) {
    const Word p1 = 0x9e3779b185ebca87, p2 = 0xc2b2ae3d27d4eb4f, p3 = 0x165667b19e3779f9, p4 = 0x85ebca77c2b2ae63, p5 = 0x27d4eb2f165667c5;
    auto turn = [](Word word, int bits) { return word << bits | word >> (64 - bits); };
    auto mix = [&](Word sum, Word word) { return turn(sum + word * p2, 31) * p1; };
    Word all = p5, left = size, lanes[] = {p1 + p2, p2, 0, -p1};
    if (size >= 32) {
        for (; left >= 32; left -= 32)
            for (Word &lane : lanes) lane = mix(lane, load_as<Word>(at)), at += 8;
        all = turn(lanes[0], 1) + turn(lanes[1], 7) + turn(lanes[2], 12) + turn(lanes[3], 18);
        for (Word lane : lanes) all = (all ^ mix(0, lane)) * p1 + p4;
    }
    all += size;
    for (; left >= 8; left -= 8, at += 8) all = turn(all ^ mix(0, load_as<Word>(at)), 27) * p1 + p4;
    for (; left >= 4; left -= 4, at += 4) all = turn(all ^ load_as<uint32_t>(at) * p1, 23) * p2 + p3;
    for (; left >= 1; left -= 1, at += 1) all = turn(all ^ *at * p5, 11) * p1;
    all = (all ^ all >> 33) * p2;
    all = (all ^ all >> 29) * p3;
    return all ^ all >> 32;
}

class Run {
    // UR's constants, which are the same in every release.
    enum : Word { INFO_TYPE = 0, INFO_NAME = 66, ALL_DEVICES = 2, CPU = 4, READ_WRITE = 1, MAPPED_READ_WRITE = 2, BUILD_LOG = 2 };
    enum : Word { BUFFER_REGION = 3, PROGRAM_PROPERTIES = 6, KERNEL_ARGUMENT = 0x5000 };
    enum : Word { PAGE = 4096, GUARD = 4096, BLOCK = 65536, GPU_UNIT = 32 << 20 };

    void *loader;
    std::string folder;
    Handle device = 0, context = 0, queue = 0;
    bool is_cpu = false, is_matching = true;
    std::set<Word> mapped;

    [[noreturn]] static void stop(const std::string &why) {
        printf("The launch could not run: %s\n", why.c_str());
        fflush(stdout);
        _exit(2);
    }

    bool has(const char *function) { return dlsym(loader, function); }

    // Parameters after those that are given get zero, and some releases have more of those than others.
    template <class... T> uint32_t attempt(const std::string &name, T... given) {
        using Function = uint32_t (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);
        Word w[12] = {(Word)given...};
        auto function = (Function)dlsym(loader, name.c_str());
        if (!function) stop("this runtime has no " + name);
        return function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11]);
    }

    template <class... T> void call(const std::string &name, T... given) {
        if (auto result = attempt(name, given...)) stop(name + " returned " + std::to_string(result));
    }

    // For a function whose last parameter returns a handle or an address.
    template <class... T> Word make(const char *name, T... given) {
        Word made = 0;
        call(name, given..., &made);
        return made;
    }

    template <class... T> std::vector<Handle> list(const char *name, T... given) {
        uint32_t count = 0;
        if (attempt(name, given..., 0, 0, &count) || !count) return {};
        std::vector<Handle> all(count);
        call(name, given..., count, all.data());
        return all;
    }

    std::string name_of(Handle device) {
        char name[1024] = {};
        call("urDeviceGetInfo", device, INFO_NAME, sizeof name - 1, name);
        return name;
    }

    Bytes file(const char *name) {
        std::ifstream in(folder + name, std::ios::binary | std::ios::ate);
        if (!in) in.open(name, std::ios::binary | std::ios::ate);
        if (!in) stop("cannot read " + folder + name);
        Bytes bytes(in.tellg());
        in.seekg(0).read((char *)bytes.data(), bytes.size());
        return bytes;
    }

    // A copy that ends in a zero and is never freed, since some adapters keep the pointer.
    static Word kept(Bytes bytes) {
        bytes.push_back(0);
        return (Word)(new Bytes(bytes))->data();
    }

    void built(const char *step, uint32_t result, Handle program) {
        if (!result) return;
        Word size = 0;
        if (program) attempt("urProgramGetBuildInfo", program, device, BUILD_LOG, 0, 0, &size);
        std::string log(size, 0);
        if (size) attempt("urProgramGetBuildInfo", program, device, BUILD_LOG, size, log.data());
        stop(std::string("the device cannot run its code: ") + step + " returned " + std::to_string(result) + "\n" + log.c_str());
    }

    void transfer(const Memory &memory, int64_t offset, Word host, Word size, bool writes) {
        std::string way = writes ? "Write" : "Read";
        if (memory.home == Memory::BUFFER) return call("urEnqueueMemBuffer" + way, queue, memory.start, 1, offset, size, host);
        if (memory.home == Memory::GLOBAL)
            return call("urEnqueueDeviceGlobalVariable" + way, queue, memory.start, memory.name, 1, size, offset, host);
        // One copy cannot span two mappings.
        for (Word own = memory.at(offset), part; size; own += part, host += part, size -= part) {
            Word to = writes ? own : host, from = writes ? host : own;
            part = std::min(size, GPU_UNIT - own % GPU_UNIT);
            if (memory.home == Memory::HOST_ADDRESS) memcpy((void *)to, (void *)from, part);
            else call("urEnqueueUSMMemcpy", queue, 1, to, from, part);
        }
    }

    static std::string show(const unsigned char *at, const std::string &element) {
        char text[40];
        if (element == "f32") snprintf(text, sizeof text, "%.9g", load_as<float>(at));
        else if (element == "f64") snprintf(text, sizeof text, "%.17g", load_as<double>(at));
        else if (element == "i32") snprintf(text, sizeof text, "%d", load_as<int32_t>(at));
        else if (element == "i64") snprintf(text, sizeof text, "%lld", load_as<long long>(at));
        else snprintf(text, sizeof text, "%d", *at);
        return text;
    }

public:
    Run(const std::string &captured_on, int count, char **arguments) : loader(dlopen("libur_loader.so.0", RTLD_NOW)), folder(arguments[0]) {
        if (!loader) stop(dlerror());
        folder.erase(folder.find_last_of('/') + 1);
        call("urLoaderInit");
        std::string wanted = count > 1 ? arguments[1] : captured_on;
        Handle first = 0;
        for (Handle adapter : list("urAdapterGet")) {
            bool takes_one = has("urAdapterSetLoggerCallback");  // From 2025.3 on.
            for (Handle platform : takes_one ? list("urPlatformGet", adapter) : list("urPlatformGet", &adapter, 1))
                for (Handle it : list("urDeviceGetSelected", platform, ALL_DEVICES)) {
                    if (!first) first = it;
                    if (!device && name_of(it).find(wanted) != std::string::npos) device = it;
                }
        }
        if (!device && count == 1) device = first;
        if (!device) stop("there is no such device");
        uint32_t type = 0;
        call("urDeviceGetInfo", device, INFO_TYPE, sizeof type, &type);
        is_cpu = type == CPU;
        printf("Captured on %s\nRunning on  %s\n", captured_on.c_str(), name_of(device).c_str());
        fflush(stdout);
        context = make("urContextCreate", 1, &device, 0);
        queue = make("urQueueCreate", context, device, 0);
    }

    // Without options to link with, there is one module.
    Handle build(std::vector<Module> modules, const char *link) {
        std::vector<Handle> all;
        for (auto &module : modules) {
            Bytes bytes = file(module.file);
            Word code = kept(bytes), size = bytes.size();
            std::vector<Word> metadata, constants;
            for (auto &it : module.metadata)
                metadata.insert(metadata.end(), {(Word)it.name, it.kind, it.size, it.is_number ? load_as<Word>(it.value.data()) : kept(it.value)});
            for (auto &it : module.constants) constants.insert(constants.end(), {it.id, it.value.size(), kept(it.value)});
            Word fields[] = {PROGRAM_PROPERTIES, 0, module.metadata.size(), (Word)metadata.data()};
            Word *properties = metadata.empty() ? nullptr : fields;
            bool takes_lists = has("urEnqueueEventsWaitWithBarrierExt");  // From 2025.1 on.
            Handle program = !module.is_binary ? make("urProgramCreateWithIL", context, code, size, properties)
                             : takes_lists     ? make("urProgramCreateWithBinary", context, 1, &device, &size, &code, properties)
                                               : make("urProgramCreateWithBinary", context, device, size, code, properties);
            if (!constants.empty()) call("urProgramSetSpecializationConstants", program, module.constants.size(), constants.data());
            const char *step = link ? "urProgramCompile" : "urProgramBuild";
            uint32_t result = attempt(step, context, program, module.options);
            if (!(link && module.is_binary)) built(step, result, program);
            all.push_back(program);
        }
        if (!link) return all[0];
        Handle linked = 0;
        uint32_t result = attempt("urProgramLink", context, all.size(), all.data(), link, &linked);
        built("urProgramLink", result, linked);
        return linked;
    }

    // It keeps the offset in a page that `address` has.
    Memory usm(const std::string &function, Word address, Word size, int guard) {
        Word room = size + 2 * GUARD + PAGE;
        Word raw = function == "urUSMHostAlloc" ? make(function.c_str(), context, 0, 0, room) : make(function.c_str(), context, device, 0, 0, room);
        return {Memory::USM, raw + GUARD + (address - raw) % PAGE, size, guard};
    }

    // For a launch whose memory holds pointers.
    Memory at_address(Word address, Word size, int guard) {
        Word unit = is_cpu ? PAGE : GPU_UNIT;
        for (Word at = (address - GUARD) / unit * unit; at < address + size + GUARD; at += unit) {
            if (!mapped.insert(at).second) continue;
            Word got = is_cpu ? (Word)mmap((void *)at, unit, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                              : make("urVirtualMemReserve", context, at, unit);
            if (got != at) stop("an address that it needs is in use. Run it again");
            if (!is_cpu) call("urVirtualMemMap", context, at, unit, make("urPhysicalMemCreate", context, device, unit, 0), 0, MAPPED_READ_WRITE);
        }
        return {is_cpu ? Memory::HOST_ADDRESS : Memory::USM, address, size, guard};
    }

    Memory buffer(Word size) { return {Memory::BUFFER, make("urMemBufferCreate", context, READ_WRITE, size, 0), size}; }
    Memory global(Handle program, const char *name, Word size) { return {Memory::GLOBAL, program, size, -1, name}; }

    Handle part(const Memory &buffer, Word offset, Word size) {
        Word region[] = {BUFFER_REGION, 0, offset, size};
        return make("urMemBufferPartition", buffer.start, READ_WRITE, 0, region);
    }

    void write(const Memory &memory, int64_t offset, const Bytes &bytes) { transfer(memory, offset, (Word)bytes.data(), bytes.size(), true); }

    Bytes read(const Memory &memory, int64_t offset, Word size) {
        Bytes bytes(size);
        transfer(memory, offset, (Word)bytes.data(), size, false);
        return bytes;
    }

    void load(const Memory &memory, const char *name) {
        Bytes bytes = file(name);
        if (bytes.size() != memory.size) stop(std::string(name) + " does not have " + std::to_string(memory.size) + " bytes");
        write(memory, 0, bytes);
        for (int64_t offset : {-(int64_t)GUARD, (int64_t)memory.size})
            if (memory.guard >= 0) write(memory, offset, Bytes(GUARD, memory.guard));
    }

    void launch(Handle program, const char *name, std::vector<Word> offset, std::vector<Word> size, std::vector<Word> group, std::vector<Argument> arguments) {
        Handle kernel = make("urKernelCreate", program, name);
        bool yes = true, takes_list = has("urEnqueueKernelLaunchWithArgsExp");  // From 2026.0 on.
        attempt("urKernelSetExecInfo", kernel, 0 /* indirect access to USM */, sizeof yes, 0, &yes);
        std::vector<Word> list;
        for (auto &it : arguments) {
            Word word = it.kind == Argument::VALUE ? (Word)it.bytes.data() : it.word;
            if (takes_list) list.insert(list.end(), {KERNEL_ARGUMENT, 0, it.kind | it.index << 32, it.size, word, READ_WRITE});
            else if (it.kind == Argument::VALUE) call("urKernelSetArgValue", kernel, it.index, it.size, 0, word);
            else if (it.kind == Argument::LOCAL) call("urKernelSetArgLocal", kernel, it.index, it.size);
            else call(it.kind == Argument::POINTER ? "urKernelSetArgPointer" : "urKernelSetArgMemObj", kernel, it.index, 0, word);
        }
        call(takes_list ? "urEnqueueKernelLaunchWithArgsExp" : "urEnqueueKernelLaunch", queue, kernel, size.size(), offset.data(), size.data(),
             group.empty() || !group[0] ? nullptr : group.data(), list.size() / 6, list.empty() ? nullptr : list.data());
        if (auto result = attempt("urQueueFinish", queue)) {
            printf("The results differ: the kernel faulted, and urQueueFinish returned %u.\n", result);
            fflush(stdout);
            _exit(1);
        }
    }

    // `digest` is the hash of the hashes of its blocks. `name` is empty where the expected bytes were not kept.
    void expect(const Memory &memory, const char *what, const std::string &element, const char *name, Word digest) {
        Bytes got = read(memory, 0, memory.size), expected = *name ? file(name) : Bytes();
        std::vector<Word> hashes;
        for (Word at = 0; at < got.size(); at += BLOCK) hashes.push_back(hash(&got[at], std::min<Word>(BLOCK, got.size() - at)));
        if (*name ? got == expected : hash((unsigned char *)hashes.data(), 8 * hashes.size()) == digest) return;
        is_matching = false;
        if (expected.size() != got.size()) return (void)printf("%s differs.\n", what);
        Word width = element == "f32" || element == "i32" ? 4 : element == "f64" || element == "i64" ? 8 : 1;
        if (got.size() % width) width = 1;
        Word first = 0, count = 0;
        for (Word at = got.size(); at > 0; at -= width)
            if (memcmp(&got[at - width], &expected[at - width], width)) first = at - width, count++;
        std::string type = width > 1 ? element : "", unit = width > 1 ? "element" : "byte";
        printf("In %s, %s %llu is %s, and was %s. %llu of %llu %ss differ.\n", what, unit.c_str(), (unsigned long long)(first / width),
               show(&got[first], type).c_str(), show(&expected[first], type).c_str(), (unsigned long long)count,
               (unsigned long long)(got.size() / width), unit.c_str());
    }

    int finish(bool has_results) {
        puts(!has_results  ? "The launch ran to its end. When it was captured it did not, so there are no results to compare."
             : is_matching ? "The results match."
                           : "The results differ.");
        fflush(stdout);
        _exit(is_matching ? 0 : 1);
    }
};
