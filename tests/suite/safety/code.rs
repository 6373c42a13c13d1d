//! Which device code a recording keeps, and where.

use super::*;
use crate::every_function::{caller, stand_in};
use std::{collections::BTreeSet, fs, os::unix::fs::MetadataExt};
use ur_trace::Recording;

/// Each module is SPIR-V's magic number and then a word.
const LOADER: &str = r#"
#include <unistd.h>
void *load(const char *word, long handle) {
    char code[4096] = "\x03\x02\x23\x07";
    void *program = handle, *kernel = handle + 8;
    strcat(code, word), urProgramCreateWithIL(64, code, sizeof code, 0, &program);
    if (strcmp(word, "unused")) urKernelCreate(program, "k", &kernel);
    return kernel;
}
int main() {
    size_t size = 1;
    void *launched = load("launched", 128);
    load("unused", 256);
    for (int turn = 0; turn < 20000; turn++) urEnqueueKernelLaunch(72, launched, 1, 0, &size, 0, 0, 0, 0);
    usleep(100000);
    urCommandBufferAppendKernelLaunchExp(80, load("appended", 384), 1, 0, &size, 0, 0, 0, 0, 0);
    urKernelSetArgLocal(load("idle", 512), 0, 8, 0);
}"#;

fn loader() -> (Lab, PathBuf) {
    let lab = Lab::new("2025.0");
    stand_in(&lab, &schemas().next().unwrap().schema(), "");
    let program = caller(&lab, LOADER);
    (lab, program)
}

/// The word of each module that each process can give.
fn words(lab: &Lab, folder: &str) -> Vec<Vec<String>> {
    let word = |code: Vec<u8>| String::from_utf8_lossy(&code[4..]).trim_end_matches('\0').to_owned();
    let recording = Recording::open(&lab.path(folder)).unwrap();
    let kept = recording.processes.iter().map(|process| (1..=4).filter_map(|number| process.module(number).ok()));
    kept.map(|modules| modules.map(word).collect()).collect()
}

fn packed(lab: &Lab, folder: &str) -> Vec<PathBuf> {
    let names = lab.list(folder).into_iter().filter(|name| name.starts_with("module-"));
    names.map(|name| lab.path(folder).join(name)).collect()
}

#[test]
fn a_job_keeps_one_packed_copy_of_each_module_that_was_launched() {
    let (lab, program) = loader();
    let record = |flags: &str| {
        let ranks = ["0", "1", "2"].map(|rank| {
            let mut command = lab.record(&format!("--device off {flags}"), "sh");
            command.args(["-c", "$0; $0"]).arg(&program).envs([("PMI_RANK", rank), ("PMI_SIZE", "3")]).spawn().unwrap()
        });
        ranks.into_iter().for_each(|mut rank| assert!(rank.wait().unwrap().success()));
        ["rec", "rec/rank-0", "rec/rank-1", "rec/rank-2"].map(|folder| packed(&lab, folder)).concat()
    };
    let files: Vec<_> = record("").iter().map(|path| path.metadata().unwrap()).collect();
    assert_eq!(words(&lab, "rec"), [["launched", "appended"]; 6]);
    assert_eq!(files.iter().map(MetadataExt::ino).collect::<BTreeSet<_>>().len(), 2);
    assert!(files.iter().all(|file| file.len() < 200 && file.mode() & 0o077 == 0));
    fs::rename(lab.path("rec/rank-1"), lab.path("alone")).unwrap();
    assert_eq!(words(&lab, "alone"), [["launched", "appended"]; 2]);

    fs::remove_dir_all(lab.path("alone")).unwrap();
    assert_eq!((record("--no-code"), words(&lab, "rec").concat()), (vec![], vec![]));
}

#[test]
fn a_module_that_is_damaged_or_gone_is_an_error() {
    let (lab, program) = loader();
    let error = || Recording::open(&lab.path("rec")).unwrap().processes[0].module(1).unwrap_err().to_string();
    let spoil = |files: Vec<PathBuf>| {
        for file in &files {
            let mut bytes = fs::read(file).unwrap();
            bytes[18] ^= 1;
            fs::write(file, bytes).unwrap();
        }
        assert_has(&error(), "is damaged");
        files.iter().for_each(|file| fs::remove_file(file).unwrap());
        assert_has(&error(), "is gone");
    };
    lab.preloaded(&program).envs([("URSCOPE_OUTPUT", "rec"), ("URSCOPE_SINK", "record")]).ok();
    assert_eq!(words(&lab, "rec"), [["launched", "unused", "appended", "idle"]]);
    spoil(vec![ur_trace::recording::process_folders(&lab.path("rec")).unwrap()[0].join("code-1")]);

    lab.record("--device off", &program).ok();
    lab.urscope("export rec -o trace.json").ok();
    assert!(!fs::read_to_string(lab.path("trace.json")).unwrap().contains("appended"));
    spoil(packed(&lab, "rec"));
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn nvidias_container_is_kept_only_if_it_has_ptx() {
    let (lab, _) = loader();
    let bytes = fs::read(xtask::compile::for_nvidia("tests/programs/wrong.cpp").unwrap()).unwrap();
    let rest =
        (0..bytes.len()).map(|at| &bytes[at..]).find(|rest| rest.starts_with(b"\x50\xed\x55\xba\x01\x00\x10\x00"));
    let number = |at: usize| u32::from_le_bytes(*rest.unwrap()[at..].first_chunk().unwrap()) as usize;
    // The first entry is PTX, and has the lengths of its header and of its contents.
    let (header, entries) = rest.unwrap()[..16 + number(8)].split_at(16);
    let (ptx, machine_code) = entries.split_at(number(20) + number(24));
    let code = r#"int main() {
        static char code[1 << 24];
        void *program = 128, *kernel = 136;
        urProgramCreateWithBinary(64, 72, fread(code, 1, sizeof code, fopen("fatbin", "r")), code, 0, &program);
        urKernelCreate(program, "k", &kernel);
    }"#;
    let program = caller(&lab, code);
    let lacking = Some(ur_trace::format::notes::NoCode::MachineCode);
    for ([first, second], no_code) in
        [([ptx, machine_code], None), ([machine_code, ptx], None), ([machine_code; 2], lacking)]
    {
        fs::write(lab.path("fatbin"), [header, first, second].concat()).unwrap();
        lab.record("--device off", &program).ok();
        let kernel = &Recording::open(&lab.path("rec")).unwrap().processes[0].objects[&136][0].object;
        assert_eq!((kernel.no_code, kernel.code.len()), (no_code, usize::from(no_code.is_none())));
    }
}
