//! Programs that were built with the host's AddressSanitizer.

use super::*;

#[test]
fn a_sanitized_program_runs_and_finds_its_bugs() {
    let lab = Lab::latest();
    let build =
        |flags: &[&str]| lab.build("overflow.cpp", &[xtask::compile::DIRECT, &["-fsanitize=address"], flags].concat());
    let run =
        |mut command: Command, arguments: &[&str]| command.args(arguments).env("ASAN_OPTIONS", "detect_leaks=0").ran();
    for program in [build(&[]), build(&["-static-libasan"])] {
        for (arguments, status) in [(&[][..], 0), (&["overflow"], 1)] {
            for traced in [lab.preloaded(&program), lab.record("", &program)] {
                let (traced, untraced) = (run(traced, arguments), run(lab.command(&program), arguments));
                assert_eq!(
                    (traced.code, untraced.code, &traced.out),
                    (Some(status), Some(status), &untraced.out),
                    "{}",
                    traced.err
                );
                assert_eq!(traced.err.contains("heap-buffer-overflow"), status == 1);
            }
            assert_eq!(named(&lab.calls(), "urLoaderInit").len(), 1);
        }
    }
    assert_eq!(run(lab.record("", build(&["-DOWN_OPTIONS"])), &["overflow"]).code, Some(7));
}

#[test]
fn a_program_that_exits_as_the_layers_thread_starts_has_no_leak_of_ours() {
    let lab = Lab::latest();
    let program = lab.build("overflow.cpp", &[xtask::compile::DIRECT, &["-fsanitize=address", "-DLEAKS"]].concat());
    // OpenCL's own loader has a leak.
    let leaks =
        |mut command: Command| command.ran().err.lines().find(|line| line.starts_with("SUMMARY")).map(String::from);
    let untraced = leaks(lab.command(&program));
    for _ in 0..4 {
        assert_eq!(leaks(lab.record("", &program)), untraced);
        assert_eq!(named(&lab.calls(), "urContextCreate").len(), 1);
    }
}
