//! Stand-in loaders whose functions are not those of any release.

use crate::every_function::stand_in::{caller, caller_with, unknown_stand_in};
use crate::every_function::{UNMAPPED, assert_printed, program};
use crate::support::*;
use serde_json::json;
use std::{fs, path::PathBuf};
use ur_abi::{RELEASES, SHARED_LOADER, Schema, import::import_leniently};

const LINK: [&str; 2] = [SHARED_LOADER, "-Wl,--disable-new-dtags,-rpath,$ORIGIN"];

const NEW: &str = "
typedef struct ur_teleport_desc_t {
  /// [in] its type
  ur_structure_type_t stype;
  /// [in][optional] the next
  const void *pNext;
  /// [in] how many
  uint32_t count;
  /// [in][range(0, count)] where to
  const ur_device_handle_t *phDevices;
} ur_teleport_desc_t;

/// @returns
///     - ::UR_RESULT_ERROR_INVALID_QUEUE
UR_APIEXPORT ur_result_t UR_APICALL urQueueTeleportExp(
    /// [in] the queue
    ur_queue_handle_t hQueue,
    /// [in] how fast
    float speed,
    /// [in] where from
    ur_rect_offset_t origin,
    /// [in] where to
    const ur_teleport_desc_t *pDesc,
    /// [out] how far that was
    size_t *pDistance);

/// @returns
///     - ::UR_RESULT_ERROR_INVALID_QUEUE
UR_APIEXPORT ur_result_t UR_APICALL urQueueWeighExp(
    /// [in] of a type that no release has
    double weight);
";

/// The newest header, with one more parameter for an old function, and two new functions. It is put where an install
/// has it, with the loader in the lab's folder as its `lib`.
fn changed_header(lab: &Lab) -> (PathBuf, Schema) {
    let text = fs::read_to_string(lab.runtime.api_header().unwrap()).unwrap();
    let end = text.rfind("#if defined(__cplusplus)").unwrap();
    let ids = "UR_FUNCTION_QUEUE_TELEPORT_EXP = 900, UR_FUNCTION_QUEUE_WEIGH_EXP = 901, UR_FUNCTION_FORCE_UINT32";
    let text = [&text[..end], NEW, &text[end..]].concat().replace("UR_FUNCTION_FORCE_UINT32", ids);
    let text =
        text.replace(" urEnqueueUSMMemcpy(\n", " urEnqueueUSMMemcpy(\n    /// [in] first\n    uint64_t priority,\n");
    fs::create_dir(lab.path("include")).unwrap();
    fs::write(lab.path("include/ur_api.h"), &text).unwrap();
    (lab.path("include/ur_api.h"), import_leniently(&text, None).unwrap().schema)
}

fn without(names: &[&str]) -> Schema {
    let mut schema = RELEASES.last().unwrap().schema();
    schema.functions.retain(|function| !names.contains(&function.name.as_str()));
    schema
}

#[test]
fn with_its_header_new_and_changed_functions_are_decoded() {
    let lab = Lab::latest();
    let (header, schema) = changed_header(&lab);
    let mut decoded = schema.clone();
    decoded.functions.retain(|function| !function.opaque);
    unknown_stand_in(&lab, &decoded, "int urQueueWeighExp(double weight) { return weight * 2; }");
    let called = ["urEnqueueUSMMemcpy", "urQueueTeleportExp"].map(|name| schema.function(name).unwrap());
    let (code, mut expected) = program(&schema, called, UNMAPPED, "CHECK(urQueueWeighExp(2.5) == 5);");
    expected.insert(0, json!({"name": "urQueueWeighExp", "result": "UR_RESULT_ERROR_INVALID_CONTEXT", "args": null}));
    // A new function is seen from the first call to an old one, and every real program starts with such a call.
    let program = caller_with(&lab, &code.replace("int main() {", "int main() { urLoaderTearDown();"), &header, &LINK);
    assert_eq!(lab.record("", &program).ok().err, "");
    assert_printed(&lab.calls()[1..], &expected);

    let new = "urQueueTeleportExp, urQueueWeighExp";
    assert_has(&lab.urscope("check rec").ran().out, &format!("does not know what these functions do: {new}"));
    assert_has(&lab.report()["completeness"]["gaps"].to_string(), &format!("new functions may submit: {new}"));
    let doctor = lab.urscope(&format!("doctor ./{SHARED_LOADER}")).ok().out;
    assert_has(&doctor, &format!("imported from {}, which is in the same install", header.display()));
    assert_has(&doctor, "not decoded: in urQueueWeighExp.weight: unknown type `double`");
    assert_has(&lab.urscope(&format!("-v schema {SHARED_LOADER}")).ok().err, "has been imported before");

    assert_has(&lab.record("--data", &program).ok().err, "--data is ignored: it needs urEnqueueUSMMemcpy");

    // Without the command, the layer must be told where that is.
    let preloaded = || {
        let mut command = lab.preloaded(&program);
        command.env("URSCOPE_SINK", "record").env("URSCOPE_OUTPUT", "bare.%p");
        command
    };
    assert_has(&preloaded().ok().err, "Set URSCOPE_COMMAND to the path of that");
    assert_eq!(preloaded().env("URSCOPE_COMMAND", URSCOPE).env("URSCOPE_OUTPUT", "bare").ok().err, "");
    assert_printed(&lab.events("bare")[1..], &expected);
}

/// 40 integers and 10 floats.
fn long_signature() -> (String, String, String) {
    let names = || (0..50).map(|at| format!("a{at}"));
    let typed = names().enumerate().map(|(at, name)| format!("{} {name}", if at % 5 == 1 { "double" } else { "long" }));
    let sum = names().zip(1..).map(|(name, weight)| format!("{weight} * {name}"));
    let values = (0..50).map(|at| if at % 5 == 1 { format!("{at}.5") } else { format!("{at}L << 33") });
    (typed.collect::<Vec<_>>().join(", "), sum.collect::<Vec<_>>().join(" + "), values.collect::<Vec<_>>().join(", "))
}

#[test]
fn any_signature_is_forwarded_bit_for_bit_whatever_the_schema_says() {
    let (lab, (params, sum, values)) = (Lab::latest(), long_signature());
    // It has the names of a release.
    unknown_stand_in(
        &lab,
        &without(&["urQueueFinish"]),
        &format!("double urQueueFinish({params}) {{ return {sum}; }}"),
    );
    let code = format!(
        "int main() {{ double (*finish)({params}) = urQueueFinish;
         for (int round = 0; round < 2; round++) printf(\"%a \", finish({values})); }}"
    );
    let (program, header) = (caller(&lab, &code), lab.runtime.api_header().unwrap());
    let untraced = lab.command(&program).ok().out;
    for flags in [String::new(), format!("--device off --ur-header {}", header.display())] {
        for clock in ["auto", "monotonic"] {
            assert_eq!(lab.record(&flags, &program).env("URSCOPE_CLOCK", clock).ok().out, untraced);
            assert_eq!(names(&lab.calls()), ["urQueueFinish"; 2]);
        }
    }
}

#[test]
fn with_no_header_each_call_has_its_name_times_and_result() {
    let lab = Lab::latest();
    unknown_stand_in(&lab, &without(&[]), "int urQueueTeleport(void) { return 999; }");
    // No pointer here may be followed.
    let code = "int urQueueTeleport(); int main() { urEventWait(9, (void *)8); urQueueTeleport();
        result = UR_RESULT_ERROR_INVALID_QUEUE; return urQueueCreate(0, 0, (void *)8, (void *)8) != result; }";
    let ran = lab.record("", caller(&lab, code)).ok();
    assert_eq!(ran.err.lines().count(), 1, "{}", ran.err);
    assert_has(&ran.err, "its ur_api.h was not found. Name the one that it was built with by --ur-header");
    let calls = lab.calls();
    assert!(calls.iter().all(|call| call.get("args").is_none() && call["tid"].is_u64() && duration(call) > 0));
    assert_eq!(names(&calls), ["urEventWait", "urQueueTeleport", "urQueueCreate"]);
    let results: Vec<_> = calls.iter().map(|call| &call["result"]).collect();
    assert_eq!(results, ["UR_RESULT_SUCCESS", "0x3e7", "UR_RESULT_ERROR_INVALID_QUEUE"]);
    assert_has(&lab.urscope("print rec").ok().out, "urEventWait(…) = UR_RESULT_SUCCESS");

    assert_eq!(lab.report()["completeness"]["complete"], false);
    assert_has(&lab.urscope("check rec").ok().out, "Calls with no arguments are not checked");
    assert_has(&lab.urscope("diff rec rec").exits(2).err, "has no arguments to compare");
    lab.urscope("diff rec rec --timing").ok();
    for format in ["chrome", "perfetto", "parquet", "kineto"] {
        lab.urscope(&format!("export rec --format {format} -o {format}")).ok();
    }
}

#[test]
fn the_program_notices_neither_the_import_nor_the_wrapper() {
    let lab = Lab::latest();
    unknown_stand_in(&lab, &without(&[]), "");
    let code =
        "#include <errno.h>\n#include <signal.h>\n#include <sys/mman.h>\n#include <sys/wait.h>\n#include <ucontext.h>
        #include <unistd.h>\n#include <unwind.h>
        static ucontext_t outer, inner; static int frames;
        static _Unwind_Reason_Code count(struct _Unwind_Context *at, void *wanted) {
          return frames += _Unwind_GetRegionStart(at) == (_Unwind_Ptr)wanted, _URC_NO_REASON; }
        int main(); static void unwind(void) { _Unwind_Backtrace(count, main); }
        static void coroutine(void) { urQueueFinish(0); }
        int main() {
          int descriptor = dup(0); close(descriptor);
          signal(SIGCHLD, (void *)abort), errno = 7, hook = unwind;
          urQueueFlush(0);
          printf(\"%d %d \", errno, frames), hook = 0;
          printf(\"%d %d\", waitpid(-1, 0, __WALL | WNOHANG), dup(0) == descriptor);
          // Its stack ends at a page that cannot be read.
          char *stack = mmap(0, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
          mprotect(stack + (1 << 19), 1 << 19, PROT_NONE);
          getcontext(&inner), inner.uc_stack = (stack_t){stack, 0, 1 << 19}, inner.uc_link = &outer;
          makecontext(&inner, coroutine, 0);
          return swapcontext(&outer, &inner); }";
    let mut record = lab.record("", caller(&lab, code));
    let ran = record.env("URSCOPE_UR_HEADER", lab.runtime.api_header().unwrap()).ok();
    assert_eq!((ran.out.as_str(), ran.err.as_str()), ("7 1 -1 1", ""));
    assert_eq!(names(&lab.calls()), ["urQueueFlush", "urQueueFinish"]);
}

#[test]
fn a_function_that_can_take_no_jump_is_named_as_missing() {
    let lab = Lab::latest();
    let short =
        "__asm__(\".text; .globl urTiny; .type urTiny, @function; urTiny: xor %eax, %eax; ret; .size urTiny, 3\");";
    unknown_stand_in(&lab, &without(&[]), short);
    let ran = lab.record("", caller(&lab, "int urTiny(); int main() { return urQueueFlush(0) + urTiny(); }")).ok();
    assert_has(&ran.err, "calls to urTiny are not recorded: it is too short");
    assert_has(&lab.report()["completeness"]["gaps"].to_string(), "it lacks the calls to urTiny");
}
