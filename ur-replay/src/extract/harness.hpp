// Runs a launch through oneAPI Unified Runtime (UR), by the calls in ur.hpp.
#pragma once
#include "ur.hpp"

#include <sys/mman.h>

#include <fstream>

using Handle = Word;

{sizes}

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
    enum { VALUE, POINTER, BUFFER, LOCAL } kind;
    Word index, size, word;
    Bytes bytes;
};

inline Argument pointer(Word index, Word address) { return {Argument::POINTER, index, 8, address, {}}; }
inline Argument buffer(Word index, Handle buffer) { return {Argument::BUFFER, index, 8, buffer, {}}; }
inline Argument local(Word index, Word size) { return {Argument::LOCAL, index, size, 0, {}}; }

struct Inside { Word offset, address; };

inline Argument value(Word index, Bytes bytes, std::vector<Inside> pointers) {
    for (auto &inside : pointers) memcpy(&bytes[inside.offset], &inside.address, 8);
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
    std::string folder;
    Handle device = 0;
    bool is_cpu = false, is_matching = true;
    std::set<Word> mapped;

    // For a function that returns a handle or an address through the parameter `out`.
    static Word make(ur::Function function, const char *out, ur::Named named) {
        Word made = 0;
        named.push_back({out, &made});
        function(named).check();
        return made;
    }

    // For a function that gives the length of a list through `counted`, and the list through `out`.
    static std::vector<Handle> list(ur::Function function, const char *counted, const char *out, ur::Named named) {
        uint32_t count = 0;
        named.push_back({counted, &count});
        if (function(named).code || !count) return {};
        std::vector<Handle> all(count);
        named.back() = {out, all.data()};
        named.push_back({"NumEntries", count});
        function(named).check();
        return all;
    }

    static std::vector<Handle> devices() {
        std::vector<Handle> all;
        for (Handle adapter : list(ur::urAdapterGet, "pNumAdapters", "phAdapters", {}))
            for (Handle platform : list(ur::urPlatformGet, "pNumPlatforms", "phPlatforms", {{"hAdapter", adapter}, {"phAdapters", &adapter}, {"NumAdapters", 1}}))
                for (Handle device : list(ur::urDeviceGetSelected, "pNumDevices", "phDevices", {{"hPlatform", platform}, {"DeviceType", ur::UR_DEVICE_TYPE_ALL()}}))
                    all.push_back(device);
        return all;
    }

    static std::string name_of(Handle device) {
        char name[1024] = {};
        ur::urDeviceGetInfo({{"hDevice", device}, {"propName", ur::UR_DEVICE_INFO_NAME()}, {"propSize", sizeof name - 1}, {"pPropValue", name}}).check();
        return name;
    }

    static void append(Bytes &list, const Bytes &item) { list.insert(list.end(), item.begin(), item.end()); }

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

    static void built(ur::Result result, Handle program) {
        if (!result.code) return;
        Word size = 0, query = ur::UR_PROGRAM_BUILD_INFO_LOG();
        if (program) ur::urProgramGetBuildInfo({{"hProgram", program}, {"propName", query}, {"pPropSizeRet", &size}});
        std::string log(size, 0);
        if (size) ur::urProgramGetBuildInfo({{"hProgram", program}, {"propName", query}, {"propSize", size}, {"pPropValue", log.data()}});
        stop("the device cannot run its code: " + result.text() + "\n" + log.c_str());
    }

    Handle create(const Module &module) {
        Bytes bytes = file(module.file), metadata, constants;
        Word code = kept(bytes), size = bytes.size();
        for (auto &item : module.metadata) {
            Word value = item.is_number ? load_as<Word>(item.value.data()) : kept(item.value);
            append(metadata, ur::ur_program_metadata_t({{"pName", item.name}, {"type", item.kind}, {"size", item.size}, {"value.data64", value}}));
        }
        for (auto &constant : module.constants)
            append(constants, ur::ur_specialization_constant_info_t({{"id", constant.id}, {"size", constant.value.size()}, {"pValue", kept(constant.value)}}));
        Bytes properties = ur::ur_program_properties_t({{"count", module.metadata.size()}, {"pMetadatas", metadata.data()}});
        ur::Named named = {{"pProperties", metadata.empty() ? nullptr : properties.data()}, {"pIL", code}, {"length", size}, {"pBinary", code}, {"size", size},
                           {"numDevices", 1}, {"phDevices", &device}, {"ppBinaries", &code}, {"pLengths", &size}};
        Handle program = make(module.is_binary ? ur::urProgramCreateWithBinary : ur::urProgramCreateWithIL, "phProgram", named);
        if (!constants.empty())
            ur::urProgramSetSpecializationConstants({{"hProgram", program}, {"count", module.constants.size()}, {"pSpecConstants", constants.data()}}).check();
        return program;
    }

    static void set(Handle kernel, const Argument &argument) {
        Word value = argument.kind == Argument::VALUE ? (Word)argument.bytes.data() : argument.word;
        ur::Function setter = argument.kind == Argument::VALUE     ? ur::urKernelSetArgValue
                              : argument.kind == Argument::POINTER ? ur::urKernelSetArgPointer
                              : argument.kind == Argument::BUFFER  ? ur::urKernelSetArgMemObj
                                                                   : ur::urKernelSetArgLocal;
        setter({{"hKernel", kernel}, {"argIndex", argument.index}, {"argSize", argument.size}, {"pArgValue", value}, {"hArgValue", value}}).check();
    }

    // For a release whose launches take a list of arguments.
    static Bytes listed(const Argument &argument) {
        ur::Named named = {{"index", argument.index}, {"size", argument.size}};
        auto add = [&](ur::Named more) { named.insert(named.end(), more.begin(), more.end()); };
        if (argument.kind == Argument::VALUE) add({{"type", ur::UR_EXP_KERNEL_ARG_TYPE_VALUE()}, {"value.value", argument.bytes.data()}});
        if (argument.kind == Argument::POINTER) add({{"type", ur::UR_EXP_KERNEL_ARG_TYPE_POINTER()}, {"value.pointer", argument.word}});
        if (argument.kind == Argument::LOCAL) add({{"type", ur::UR_EXP_KERNEL_ARG_TYPE_LOCAL()}});
        if (argument.kind == Argument::BUFFER)
            add({{"type", ur::UR_EXP_KERNEL_ARG_TYPE_MEM_OBJ()}, {"value.memObjTuple.hMem", argument.word}, {"value.memObjTuple.flags", ur::UR_MEM_FLAG_READ_WRITE()}});
        return ur::ur_exp_kernel_arg_properties_t(named);
    }

    static void transfer(const Memory &memory, int64_t offset, Word host, Word size, bool writes) {
        ur::Named named = {{"hBuffer", memory.start}, {"hProgram", memory.start}, {"name", memory.name}, {"blockingRead", true}, {"blockingWrite", true},
                           {"offset", offset}, {"size", size}, {"count", size}, {"pSrc", host}, {"pDst", host}};
        if (memory.home == Memory::BUFFER) return (writes ? ur::urEnqueueMemBufferWrite : ur::urEnqueueMemBufferRead)(named).check();
        if (memory.home == Memory::GLOBAL) return (writes ? ur::urEnqueueDeviceGlobalVariableWrite : ur::urEnqueueDeviceGlobalVariableRead)(named).check();
        // One copy cannot span two mappings.
        for (Word own = memory.at(offset), part; size; own += part, host += part, size -= part) {
            Word to = writes ? own : host, from = writes ? host : own;
            part = std::min(size, GPU_UNIT - own % GPU_UNIT);
            if (memory.home == Memory::HOST_ADDRESS) memcpy((void *)to, (void *)from, part);
            else ur::urEnqueueUSMMemcpy({{"blocking", true}, {"pDst", to}, {"pSrc", from}, {"size", part}}).check();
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
    Run(const std::string &captured_on, int count, char **arguments) : folder(arguments[0]) {
        folder.erase(folder.find_last_of('/') + 1);
        ur::load(ur::RELEASES);
        ur::urLoaderInit({}).check();
        std::string wanted = count > 1 ? arguments[1] : captured_on;
        std::vector<Handle> all = devices();
        for (Handle candidate : all)
            if (!device && name_of(candidate).find(wanted) != std::string::npos) device = candidate;
        if (!device && count == 1 && !all.empty()) device = all[0];
        if (!device) stop("there is no such device");
        ur::usual.push_back({"hDevice", device});
        uint32_t type = 0;
        ur::urDeviceGetInfo({{"propName", ur::UR_DEVICE_INFO_TYPE()}, {"propSize", sizeof type}, {"pPropValue", &type}}).check();
        is_cpu = type == ur::UR_DEVICE_TYPE_CPU();
        printf("Captured on %s\nRunning on  %s, with UR %s\n", captured_on.c_str(), name_of(device).c_str(), ur::release.c_str());
        fflush(stdout);
        ur::usual.push_back({"hContext", make(ur::urContextCreate, "phContext", {{"DeviceCount", 1}, {"phDevices", &device}})});
        ur::usual.push_back({"hQueue", make(ur::urQueueCreate, "phQueue", {})});
    }

    // Without options to link with, there is one module.
    Handle build(std::vector<Module> modules, const char *link) {
        std::vector<Handle> all;
        for (auto &module : modules) {
            all.push_back(create(module));
            ur::Result result = (link ? ur::urProgramCompile : ur::urProgramBuild)({{"hProgram", all.back()}, {"pOptions", module.options}});
            // A binary that is linked may be compiled already.
            if (!(link && module.is_binary)) built(result, all.back());
        }
        if (!link) return all[0];
        Handle linked = 0;
        ur::Result result = ur::urProgramLink({{"count", all.size()}, {"phPrograms", all.data()}, {"pOptions", link}, {"phProgram", &linked}});
        built(result, linked);
        return linked;
    }

    // It keeps the offset in a page that `address` has.
    Memory usm(ur::Function allocator, Word address, Word size, int guard) {
        Word raw = make(allocator, "ppMem", {{"size", size + 2 * GUARD + PAGE}});
        return {Memory::USM, raw + GUARD + (address - raw) % PAGE, size, guard};
    }

    // For a launch whose memory holds pointers.
    Memory at_address(Word address, Word size, int guard) {
        Word unit = is_cpu ? PAGE : GPU_UNIT;
        for (Word at = (address - GUARD) / unit * unit; at < address + size + GUARD; at += unit) {
            if (!mapped.insert(at).second) continue;
            Word got = is_cpu ? (Word)mmap((void *)at, unit, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                              : make(ur::urVirtualMemReserve, "ppStart", {{"pStart", at}, {"size", unit}});
            if (got != at) stop("an address that it needs is in use. Run it again");
            if (is_cpu) continue;
            Handle physical = make(ur::urPhysicalMemCreate, "phPhysicalMem", {{"size", unit}});
            ur::urVirtualMemMap({{"pStart", at}, {"size", unit}, {"hPhysicalMem", physical}, {"flags", ur::UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE()}}).check();
        }
        return {is_cpu ? Memory::HOST_ADDRESS : Memory::USM, address, size, guard};
    }

    Memory buffer(Word size) {
        return {Memory::BUFFER, make(ur::urMemBufferCreate, "phBuffer", {{"flags", ur::UR_MEM_FLAG_READ_WRITE()}, {"size", size}}), size};
    }

    Memory global(Handle program, const char *name, Word size) { return {Memory::GLOBAL, program, size, -1, name}; }

    Handle part(const Memory &buffer, Word offset, Word size) {
        Bytes region = ur::ur_buffer_region_t({{"origin", offset}, {"size", size}});
        return make(ur::urMemBufferPartition, "phMem", {{"hBuffer", buffer.start}, {"flags", ur::UR_MEM_FLAG_READ_WRITE()},
                                                        {"bufferCreateType", ur::UR_BUFFER_CREATE_TYPE_REGION()}, {"pRegion", region.data()}});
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
        Handle kernel = make(ur::urKernelCreate, "phKernel", {{"hProgram", program}, {"pKernelName", name}});
        bool yes = true, takes_list = ur::has("urEnqueueKernelLaunchWithArgsExp");
        // An adapter that refuses this needs no telling.
        ur::urKernelSetExecInfo({{"hKernel", kernel}, {"propName", ur::UR_KERNEL_EXEC_INFO_USM_INDIRECT_ACCESS()}, {"propSize", sizeof yes}, {"pPropValue", &yes}});
        Bytes list;
        for (auto &argument : arguments) takes_list ? append(list, listed(argument)) : set(kernel, argument);
        ur::Named named = {{"hKernel", kernel}, {"workDim", size.size()}, {"pGlobalWorkOffset", offset.data()}, {"pGlobalWorkSize", size.data()},
                           {"pLocalWorkSize", group.empty() || !group[0] ? nullptr : group.data()},
                           {"numArgs", arguments.size()}, {"pArgs", list.empty() ? nullptr : list.data()}};
        (takes_list ? ur::urEnqueueKernelLaunchWithArgsExp : ur::urEnqueueKernelLaunch)(named).check();
        if (uint32_t result = ur::urQueueFinish({}).code) {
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
