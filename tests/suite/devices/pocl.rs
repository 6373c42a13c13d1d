//! UR's OpenCL adapter on a second real driver.

use super::*;
use std::process::Command;

#[test]
#[ignore = "needs PoCL: cargo xtask test --all"]
fn a_program_is_traced_as_on_intels_driver() {
    let Some(driver) = needs(xtask::tools::pocl()) else { return };
    for lab in entrances().map(Lab::new) {
        let run = |mut command: Command| {
            command.env("OCL_ICD_FILENAMES", &driver).env("POCL_CACHE_DIR", lab.path("pocl")).arg("plain").ok()
        };
        let program = lab.sycl("devices.cpp");
        let (untraced, traced) = (run(lab.command(&program)), run(lab.record("", &program)));
        assert_eq!((traced.out, traced.err), (untraced.out, untraced.err));
        let traced = Traced::read(&lab, "events");
        assert!(traced.report["device"]["devices"][0]["name"].as_str().unwrap().starts_with("cpu-"));
        traced.check_plain_work();
        assert_has(&lab.urscope("check rec").ok().out, "0 errors");
    }
}
