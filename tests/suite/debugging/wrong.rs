//! Why a program is wrong: races, reads of unwritten memory and bad pointers, in kernels from a real compiler.

use crate::devices::cuda::Gpu;
use crate::every_function::{caller, stand_in};
use crate::support::*;
use serde_json::{Value, json};
use std::{fs, path::Path, path::PathBuf, process::Command};
use xtask::compile::{GPU_RELEASE, for_nvidia, for_spirv};

const SOURCE: &str = "tests/programs/wrong.cpp";
const RULES: [&str; 5] = ["race", "uninitialized-read", "bad-pointer", "use-after-free", "wrong-context"];

/// The case, its rule and severity, and parts of its message.
const MISTAKES: [(&str, &str, &str, &[&str]); 20] = [
    (
        "kernels",
        "race",
        "error",
        &["Twice reads byte 0 of the 4096 bytes of device", "Make writes it", "or make queue#"],
    ),
    ("download", "race", "error", &["the copy reads byte 0", "Make writes it through argument 0"]),
    ("overwrite", "race", "error", &["Make writes byte 0", "Twice reads it through argument 1"]),
    ("queues", "race", "error", &["They are on queue#"]),
    ("host", "race", "error", &["the copy reads the host's memory", "the copy writes it"]),
    ("member", "race", "error", &["Clear writes it through"]),
    ("overlap", "race", "error", &["Make writes byte 2048"]),
    ("polled", "race", "error", &["Twice reads"]),
    ("graph", "race", "error", &["Twice reads", "Make writes"]),
    ("replay", "race", "error", &["Twice reads", "They are on queue#"]),
    ("global", "race", "warning", &["the copy reads byte 0 of a device global", "set writes"]),
    ("no-upload", "uninitialized-read", "warning", &["Twice reads byte 0", "through argument 1", "upload"]),
    ("no-sizeof", "uninitialized-read", "warning", &["reads byte 1024", "Only 1024 bytes", "sizeof"]),
    ("no-zero", "uninitialized-read", "warning", &["Sum updates byte 0", "zeros"]),
    ("blank-buffer", "uninitialized-read", "warning", &["peek reads byte 0 of the 4096 bytes of buffer"]),
    ("heap", "bad-pointer", "warning", &["argument 0 of Make is 0x", "not USM"]),
    ("null", "bad-pointer", "error", &["argument 0 of Make is null", "allocation that failed"]),
    ("wild", "bad-pointer", "error", &["of Clear is 0x40"]),
    ("freed-member", "use-after-free", "warning", &["of Clear is 0 bytes into the freed"]),
    ("context", "wrong-context", "warning", &["pSrc is used in context#1, but context#2 holds"]),
];
const CORRECT: [&str; 9] =
    ["readers", "strides", "guard", "atomics", "barrier", "host-task", "host-wrote", "indirect", "sub-buffers"];

fn findings(outcome: &Value) -> Vec<&Value> {
    items(&outcome["findings"]).iter().filter(|finding| RULES.iter().any(|rule| finding["rule"] == *rule)).collect()
}

pub fn judge_all(lab: &Lab, record: impl Fn() -> Command, skipped: &[&str]) {
    let check = |words: &[&str]| {
        let ran = record().args(words).ran();
        assert!(ran.code == Some(0) || matches!(words, ["null" | "wild" | "heap"]), "{words:?}: {}", ran.err);
        lab.urscope("check rec --format json").ran().json()
    };
    for (case, rule, severity, parts) in MISTAKES.into_iter().filter(|mistake| !skipped.contains(&mistake.0)) {
        let outcome = check(&[case]);
        let [found] = findings(&outcome)[..] else { panic!("{case}: {} {}", outcome["findings"], outcome["limits"]) };
        assert_eq!((case, &found["rule"], &found["severity"]), (case, &json!(rule), &json!(severity)));
        parts.iter().for_each(|part| assert_has(found["message"].as_str().unwrap(), part));
        assert_eq!((case, findings(&check(&[case, "mended"]))), (case, vec![]));
    }
    for case in CORRECT {
        let outcome = check(&[&format!("fine-{case}")]);
        assert_eq!((case, findings(&outcome), &outcome["limits"]), (case, vec![], &json!([])));
    }
}

fn optimized() -> (Lab, PathBuf) {
    (Lab::new(GPU_RELEASE), for_spirv(SOURCE, "-O2").unwrap())
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn each_mistake_is_found_and_its_mended_twin_is_clean() {
    let (lab, program) = optimized();
    judge_all(&lab, || lab.record("", &program), &[]);
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn so_it_is_without_optimization() {
    let (lab, program) = (Lab::new(GPU_RELEASE), for_spirv(SOURCE, "-O0").unwrap());
    judge_all(&lab, || lab.record("", &program), &["queues", "host", "polled", "graph", "replay", "context"]);
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn so_it_is_in_a_capture() {
    let (lab, program) = optimized();
    judge_all(&lab, || lab.record("--data", &program), &[]);
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn a_filter_keeps_a_race_of_which_it_keeps_either_side() {
    let (lab, program) = optimized();
    lab.record("", &program).arg("kernels").ok();
    for (only, races) in [("Make", 1), ("Twice", 1), ("urQueueCreate", 0)] {
        assert_eq!(
            findings(&lab.urscope(&format!("check rec --format json --only {only}")).ran().json()).len(),
            races,
            "{only}"
        );
    }
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn so_it_is_on_cuda() {
    let Some(gpu) = Gpu::find() else { return };
    let program = for_nvidia(SOURCE).unwrap();
    // Whether a GPU can use the heap depends on its host.
    judge_all(&gpu.lab, || gpu.select(gpu.lab.record("", &program)), &["heap"]);
}

/// Packed or not.
fn code_files(lab: &Lab) -> Vec<PathBuf> {
    let folders = [vec![lab.path("rec")], ur_trace::recording::process_folders(&lab.path("rec")).unwrap()].concat();
    let is_code = |path: &PathBuf| {
        ["code-", "module-"].iter().any(|name| path.file_name().unwrap().to_str().unwrap().starts_with(name))
    };
    folders
        .iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(is_code)
        .collect()
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn kernels_are_read_from_the_code_that_a_recording_keeps() {
    let (lab, program) = optimized();
    let kernels = || {
        let outcome = lab.urscope("check rec --format json").ran().json();
        let all = outcome["kernels"].as_object().unwrap().values();
        (
            all.map(|kernel| (kernel["name"].as_str().unwrap().to_owned(), kernel["pointers"].clone()))
                .collect::<Value>(),
            outcome,
        )
    };
    let pointer = |argument, reads, writes, atomic| json!({"argument": argument, "offset": 0, "reads": reads, "writes": writes, "atomic": atomic, "escapes": false, "element": "f32"});
    lab.record("", &program).arg("kernels").ok();
    let (known, _) = kernels();
    assert_eq!(known["Twice"], json!([pointer(0, false, true, false), pointer(1, true, false, false)]));

    code_files(&lab).iter().for_each(|kept| fs::write(kept, "damaged").unwrap());
    assert_has(&kernels().1["limits"].to_string(), "2 of 2 kernels could not be judged");

    lab.record("--no-code", &program).arg("kernels").ok();
    assert_eq!((code_files(&lab), kernels().0), (vec![], json!({"Make": null, "Twice": null})));

    // With no command to pack it, the code stays as the program gave it.
    record_code(&lab, &program, "kernels");
    assert!(!code_files(&lab).is_empty() && kernels().0 == known);
}

/// The containers of device code in the program for NVIDIA's GPUs.
pub fn fatbins(source: impl AsRef<Path>) -> Vec<Vec<u8>> {
    let bytes = fs::read(for_nvidia(source).unwrap()).unwrap();
    let starts =
        (0..bytes.len()).map(|at| &bytes[at..]).filter(|rest| rest.starts_with(b"\x50\xed\x55\xba\x01\x00\x10\x00"));
    starts.map(|rest| rest[..16 + u64::from_le_bytes(rest[8..16].try_into().unwrap()) as usize].to_vec()).collect()
}

/// With no command, so the code stays in the recording.
pub fn record_code(lab: &Lab, program: &Path, case: &str) -> Ran {
    _ = fs::remove_dir_all(lab.path("rec"));
    lab.preloaded(program)
        .envs([("URSCOPE_OUTPUT", "rec"), ("URSCOPE_SINK", "record"), ("URSCOPE_TABLES", "1")])
        .args(case.split(' '))
        .ok()
}

/// Of a recording that [`record_code`] has made.
pub fn replace_code(lab: &Lab, code: &[u8]) {
    use ur_trace::format::{capture::hash, code::module_in, notes::Note};
    for path in code_files(lab) {
        let number = module_in(path.file_name().unwrap().to_str().unwrap()).unwrap();
        Note::Module { number, hash: hash(code) }.append(path.parent().unwrap()).unwrap();
        fs::write(path, code).unwrap();
    }
}

/// The compiler gives a kernel the same arguments for both.
#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn ptx_gives_the_findings_that_spirv_does() {
    let ((lab, program), largest) = (optimized(), fatbins(SOURCE).into_iter().max_by_key(Vec::len).unwrap());
    let cases = ["kernels", "member", "overlap", "no-sizeof", "no-zero", "blank-buffer", "freed-member", "global"];
    let correct = ["overlap mended", "fine-strides", "fine-guard", "fine-atomics", "fine-indirect"];
    for case in cases.into_iter().chain(correct) {
        record_code(&lab, &program, case);
        let check = || lab.urscope("check rec").ran().out;
        let (by_spirv, typed) = (check(), || lab.urscope("check rec --format json").ran().json()["kernels"].take());
        let types = (case == "kernels").then(typed);
        assert_eq!(by_spirv.contains("0 errors, 0 warnings"), correct.contains(&case));
        replace_code(&lab, &largest);
        assert_eq!((case, check()), (case, by_spirv));
        assert_eq!((case == "kernels").then(typed), types);
    }
}

#[test]
fn a_binary_is_kept_if_it_may_hold_ptx() {
    for (release, schema) in releases().zip(schemas()) {
        let (lab, schema) = (Lab::new(release), schema.schema());
        stand_in(&lab, &schema, "");
        let takes_lists =
            schema.functions.iter().flat_map(|function| &function.params).any(|param| param.name == "ppBinaries");
        let given = if takes_lists { "1, &h, &size, &code" } else { "h, size, code" };
        let load =
            |text| format!("code = {text:?}, size = strlen(code), urProgramCreateWithBinary(h, {given}, 0, &h);");
        let loads = [".target sm_80", "machine code", ".target sm_80"].map(load).concat();
        record_code(&lab, &caller(&lab, &format!("int main() {{ void *h = 64, *code; size_t size; {loads} }}")), "");
        let kept: Vec<_> = code_files(&lab).iter().map(|file| fs::read_to_string(file).unwrap()).collect();
        assert_eq!(kept, [".target sm_80"]);
    }
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn damaged_code_is_only_unknown() {
    let (lab, program) = optimized();
    record_code(&lab, &program, "kernels");
    let spirv = code_files(&lab).into_iter().map(|file| fs::read(file).unwrap());
    let names = ["_ZTSZ5twiceRN4sycl3_V15queueEPfPKfSt6vectorINS0_5eventESaIS7_EEE5Twice"];
    let (mut random, mut read, mut unknown) = (fastrand::Rng::with_seed(18), 0, 0);
    for code in spirv.chain(fatbins(SOURCE)) {
        let [Ok(kernel)] = &ur_model::read_kernels(&code, &names)[..] else { continue };
        assert!(kernel.pointers().iter().map(|pointer| pointer.has(ur_kernel::Way::writes)).eq([true, false]));
        read += 1;
        for _ in 0..300 {
            let mut damaged = code.clone();
            (0..random.usize(1..40)).for_each(|_| damaged[random.usize(..code.len())] = random.u8(..));
            damaged.truncate(if random.u8(..) < 32 { random.usize(..code.len()) } else { code.len() });
            unknown += ur_model::read_kernels(&damaged, &names).iter().filter(|kernel| kernel.is_err()).count();
        }
    }
    assert!(read == 2 && (1..600).contains(&unknown), "{read} {unknown}");
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn one_step_records_checks_and_names_both_lines() {
    let (lab, program) = optimized();
    let check =
        |flags: &str, case: &str| lab.urscope(&format!("check {flags} --")).arg(&program).args(case.split(' ')).ran();
    let ran = check("", "kernels");
    let source = fs::read_to_string(xtask::root().join(SOURCE)).unwrap();
    for kernel in ["make", "twice"] {
        let line = source.lines().position(|line| line.ends_with(&format!("line of {kernel}"))).unwrap() + 1;
        assert_has(&ran.out, &format!("wrong.cpp:{line}"));
    }
    assert_eq!((ran.code, lab.list("")), (Some(1), vec![]));
    assert_eq!(check("", "kernels mended").code, Some(0));
    let codes = ["", "--deny race", "--deny Uninitialized_Read,race", "--deny WARNINGS"]
        .map(|flags| check(flags, "no-upload").code);
    assert_eq!(codes, [0, 0, 1, 1].map(Some));
    assert_has(&lab.urscope("run -o app.rec --").arg(&program).arg("kernels").ok().err, "the checks found 1 error");
}

#[test]
fn one_step_gives_the_programs_status_and_keeps_json_clean() {
    let lab = Lab::latest();
    let tour = lab.sycl("tour.cpp");
    let ran = lab.urscope("check --format json -o rec -- sh -c").args(["echo hello; \"$0\"; exit 7"]).arg(&tour).ran();
    assert_eq!((ran.code, ran.json()), (Some(7), lab.urscope("check --format json -- rec").ok().json()));
    assert_has(&ran.err, "hello");
    // Its kernels are OpenCL C.
    assert_has(&ran.json()["limits"].to_string(), "could not be judged");
    let ran = lab.urscope("check -- true").ran();
    assert_eq!((ran.code, ran.out.as_str()), (Some(2), ""));
    assert_has(&lab.urscope("check rec --deny racy").ran().err, "or give `warnings`");
}
