//! The blocks that a program declares in its own pool.

use crate::support::*;
use xtask::compile::{GPU_RELEASE, for_spirv};

/// The case, its rule, and parts of its message.
const MISTAKES: [(&str, &str, &[&str]); 6] = [
    ("past-end", "kernel-out-of-bounds", &["Clear writes first[100]", "work-item 100", "first has 100 floats"]),
    ("before-start", "kernel-out-of-bounds", &["element -1 of", "the block of 400 bytes"]),
    ("all-past-end", "kernel-out-of-bounds", &["element 100 of"]),
    ("long-fill", "out-of-bounds", &["takes 400 bytes at offset 4 of the block \"first\", of 400 bytes"]),
    ("freed-kernel", "use-after-free", &["Clear uses the freed block \"first\""]),
    ("freed-copy", "use-after-free", &["the copy takes 400 bytes at offset 0 of the freed block of 400 bytes"]),
];
const CORRECT: [&str; 9] =
    ["whole", "pool-cleared", "from-pool", "from-end", "from-one", "empty", "joined", "paused", "new-pool"];

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn work_is_held_to_the_block_of_its_pool() {
    let (lab, program) = (Lab::new(GPU_RELEASE), for_spirv("tests/programs/pool.cpp", "-O2").unwrap());
    let findings = |case: &str| {
        lab.record("", &program).arg(case).ok();
        items(&lab.urscope("check rec --format json").ran().json()["findings"]).to_vec()
    };
    for (case, rule, parts) in MISTAKES {
        let all = findings(case);
        let [found] = &all[..] else { panic!("{case}: {all:?}") };
        assert_eq!((case, found["rule"].as_str(), found["severity"].as_str()), (case, Some(rule), Some("error")));
        parts.iter().for_each(|part| assert_has(found["message"].as_str().unwrap(), part));
    }
    for case in CORRECT {
        assert_eq!((case, findings(&format!("fine-{case}"))), (case, vec![]));
    }
}
