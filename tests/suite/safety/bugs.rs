//! A program that passes nonsense, or awkward text.

use super::*;
use crate::every_function::{caller, stand_in};
use serde_json::json;

#[test]
fn nonsense_gets_the_error_that_it_gets_untraced() {
    for release in among(&["2025.0", "2025.3", "2026.2"]) {
        let lab = Lab::new(release);
        let (program, validation) = (lab.direct("buggy.cpp"), ("UR_ENABLE_LAYERS", "UR_LAYER_PARAMETER_VALIDATION"));
        assert_eq!(
            lab.record("", &program).envs([validation]).ok().out,
            lab.command(&program).envs([validation]).ok().out
        );
        let calls = lab.calls();
        let argument = |function, nth: usize, name| &named(&calls, function)[nth]["args"][name];
        assert_eq!(argument("urEventWait", 0, "phEventWaitList"), &Value::Null);
        for cut in [
            argument("urEnqueueEventsWait", 0, "phEventWaitList"),
            argument("urEnqueueEventsWait", 1, "phEventWaitList"),
            argument("urEnqueueUSMFill", 0, "pPattern"),
        ] {
            assert!(cut["cut"].as_str().unwrap().ends_with("ff8"), "{cut}");
        }
        assert_eq!(argument("urContextCreate", 1, "pProperties")["pNext"], json!({"cut": "0xbad0"}));
        let chain = argument("urUSMHostAlloc", 0, "pUSMDesc").to_string();
        assert_eq!((chain.matches("pNext").count(), chain.matches("cut").count()), (17, 1));
    }
}

#[test]
fn a_wild_pointer_shows_as_the_call_in_flight() {
    let lab = Lab::latest();
    let program = lab.direct("buggy.cpp");
    assert_eq!(lab.command(&program).arg("wild").ran().code, None);
    let said = lab.urscope("run -o rec --").arg(&program).arg("wild").exits(139).err;
    assert_has(&said, "died of SIGSEGV inside this call:");
    assert_has(&said, "urEventWait(numEvents=2, phEventWaitList=<cut at 0xbad0>) = ?");
}

#[test]
#[ignore = "is slow: cargo xtask test --all"]
fn any_name_comes_out_as_valid_text() {
    let lab = Lab::latest();
    stand_in(&lab, &ur_abi::RELEASES.last().unwrap().schema(), "");
    let code = r#"
        static ur_kernel_handle_t kernel; static long count; static const char *name;
        static void make(void) { kernel = (void *)++count; }
        static ur_code_location_t where(void *_) { return (ur_code_location_t){name, name, 1, 1}; }
        static void use(const char *it) { name = it; urKernelCreate(0, name, &kernel); urKernelRetain(kernel); }
        int main() {
            static char templates[70000] = "_ZTS1aI", endless[3 << 20];
            for (int at = 0; at < 16000; at++) strcat(templates, "1b");
            for (int at = 0; at < 16000; at++) strcat(templates, "Pi");
            memset(endless, 'x', sizeof endless - 1);
            hook = make, name = "f", urLoaderConfigSetCodeLocationCallback(0, where, 0);
            use("=cmd|'quo\"te',\\\n\033[2J\xff\xc2\x9b"), use(strcat(templates, "E")), use(endless);
        }"#;
    let said = lab.urscope("run -o rec --").arg(caller(&lab, code)).ok().err;
    let calls = lab.calls();
    let (made, used) = (named(&calls, "urKernelCreate"), named(&calls, "urKernelRetain"));
    let awkward = "=cmd|'quo\"te',\\\n\x1b[2J\u{fffd}\u{9b}";
    assert_eq!([&made[0]["args"]["pKernelName"], &used[0]["kernel"], &used[0]["source"]["file"]], [awkward; 3]);
    assert_eq!(used[1]["kernel"], "a<b>");
    assert_eq!(used[1]["full_name"].as_str().unwrap().matches("int*").count(), 16000);
    assert!(made[2]["args"]["pKernelName"] == "x".repeat(1 << 20) + " [cut]");
    assert_eq!(named(items(&lab.json("rec.json")["traceEvents"]), "urKernelRetain")[0]["args"]["kernel"], awkward);

    let [printed, report, csv] = ["print rec", "report rec --by source", "report rec --by source --format csv"]
        .map(|line| lab.urscope(line).ok().out);
    assert_eq!(printed.lines().count(), calls.len());
    for text in [&said, &printed, &report, &csv] {
        assert_eq!(text.chars().find(|&letter| letter.is_control() && letter != '\n'), None);
    }
    let mut cells = csv::Reader::from_reader(csv.as_bytes()).into_records().map(|row| row.unwrap()[2].to_owned());
    assert!(cells.any(|cell| cell.starts_with("'=cmd|'quo\"te',")));
}
