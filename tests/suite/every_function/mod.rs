//! Every function of every schema, called as the real header declares it, against a generated stand-in for the
//! loader. No device supports them all.

mod values;

use crate::support::*;
use serde_json::{Map, Value, json};
use std::{fmt::Write, fs, path::PathBuf};
use ur_abi::{Constant, Function, RELEASES, SHARED_LOADER, Schema, Type};
use values::{Values, c_type};

/// A loader that keeps the bytes of the arguments it got, runs a hook, and returns what it is told to.
pub fn stand_in(lab: &Lab, schema: &Schema, more: &str) -> PathBuf {
    let mut code = String::from(
        "#include <stdint.h>\n#include <string.h>\ntypedef struct { uint64_t words[3]; } triple;\n\
         unsigned char seen[32][24]; uint32_t result; void (*hook)(void);\n",
    );
    for function in &schema.functions {
        let ty = |ty| if matches!(ty, &Type::Struct(_)) { "triple" } else { c_type(ty) };
        let params: Vec<_> = function.params.iter().map(|param| format!("{} {}", ty(&param.ty), param.name)).collect();
        let keep =
            function.params.iter().zip(0..).map(|(it, at)| format!("memcpy(seen[{at}], &{0}, sizeof {0});", it.name));
        let (name, params, keep) = (&function.name, params.join(", "), keep.collect::<String>());
        writeln!(code, "uint32_t {name}({params}) {{ {keep} if (hook) hook(); return result; }}").unwrap();
    }
    fs::write(lab.path("stand_in.c"), code + more).unwrap();
    let soname = format!("-Wl,-soname,{SHARED_LOADER}");
    lab.command("gcc").args(["-shared", "-fPIC", "stand_in.c", &soname, "-o", SHARED_LOADER]).ok();
    lab.path(SHARED_LOADER)
}

/// Builds C that calls the stand-in.
pub fn caller(lab: &Lab, code: &str) -> PathBuf {
    let prelude = "#include <stdbool.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <ur_api.h>\n\
        extern unsigned char seen[32][24]; extern uint32_t result; extern void (*hook)(void);\n";
    fs::write(lab.path("caller.c"), format!("{prelude}{code}")).unwrap();
    let mut gcc = lab.command("gcc");
    gcc.args(["-w", "-Wno-error=int-conversion", "-Wno-error=incompatible-pointer-types", "caller.c", "-o", "caller"]);
    // An old-style run path comes before LD_LIBRARY_PATH, which holds the real loader.
    gcc.args([SHARED_LOADER, "-Wl,--disable-new-dtags,-rpath,$ORIGIN", "-I"]);
    gcc.arg(lab.runtime.api_header().unwrap().with_file_name("")).ok();
    lab.path("caller")
}

const HARNESS: &str = r#"
static struct { void *to; const void *from; size_t size; } outputs[8];
static int output_count;
static void write_outputs(void) { while (output_count--) memcpy(outputs[output_count].to, outputs[output_count].from, outputs[output_count].size); }
#define OUTPUT(buffer, ...) outputs[output_count].to = buffer, outputs[output_count].from = __VA_ARGS__, outputs[output_count++].size = sizeof(__VA_ARGS__)
#define CHECK(what) if (!(what)) { printf("line %d: %s\n", __LINE__, #what); exit(1); }
"#;

/// The answer to a query, as a C array.
fn answer(values: &mut Values, query: &Constant) -> values::Made {
    match &query.ty {
        None => values.bytes(8),
        Some(Type::Text) => values.value(&Type::Text, &Default::default()),
        Some(Type::Array { of, len }) if matches!(**of, Type::U8) => values.bytes(len.unwrap_or(5) as u64),
        Some(Type::Array { of, len }) => values.list(of, len.unwrap_or(2) as u64),
        // An answer is shown whole, and its pointers are not followed.
        Some(Type::Struct(item)) if values.schema.structs[item.index].stype.is_some() => {
            let (c, mut json) = Values { random: values.random.fork(), depth: 9, ..*values }
                .structure(&values.schema.structs[item.index], true);
            json["pNext"] = Value::Null;
            (format!("({}[]){{{c}}}", item.name), json)
        }
        Some(ty) => values.value(&Type::Pointer(Box::new(ty.clone())), &Default::default()),
    }
}

/// C that makes one call and checks what arrived, and the `args` that should be printed for it.
fn case(values: &mut Values, function: &Function, query: Option<&Constant>, result: u32) -> (String, Value) {
    let (counts, params) = (values.counts(&function.params), &function.params);
    let mut made: Vec<Option<values::Made>> = vec![None; params.len()];
    counts.iter().for_each(|(&at, &count)| made[at] = Some((count.to_string(), json!(count))));
    let mut code = String::from("output_count = 0;");
    for (at, param) in params.iter().enumerate() {
        match (&param.ty, query) {
            // The layer would call it.
            _ if param.name == "pfnCodeloc" => made[at] = Some(("0".into(), Value::Null)),
            (Type::Info { query: name, size }, Some(query)) => {
                let (c, json) = answer(values, query);
                let len = match &json {
                    Value::String(text) if matches!(query.ty, Some(Type::Text)) => text.len() + 1,
                    Value::String(hex) if c.starts_with("(uint8_t") => hex.len() / 2,
                    Value::Array(list) => {
                        list.len()
                            * query.ty.as_ref().map_or(0, |ty| match ty {
                                Type::Array { of, .. } => values.schema.size_of(of),
                                _ => unreachable!(),
                            })
                    }
                    _ => values.schema.size_of(query.ty.as_ref().unwrap()),
                };
                made[at] = Some((c, json));
                made[name.index] = Some((query.name.clone(), query.name.clone().into()));
                // The buffer is larger than the answer, where the callee can say how much of it is used.
                let capacity = if size.written.is_some() { len + 16 } else { len };
                size.member.iter().for_each(|it| made[it.index] = Some((capacity.to_string(), json!(capacity))));
                size.written
                    .iter()
                    .for_each(|it| made[it.index] = Some((format!("(uint64_t[]){{{len}}}"), json!(len))));
            }
            (Type::List { of, count: count @ ur_abi::Count { written: Some(written), .. } }, _) => {
                let len = Values::len(count, &counts) - 1;
                made[at] = Some(values.list(of, len));
                made[written.index] = Some((format!("(uint32_t[]){{{len}}}"), json!(len)));
            }
            _ => {}
        }
    }
    let (mut expected, mut checks) = (Map::new(), String::new());
    for ((at, param), made) in params.iter().enumerate().zip(made) {
        let (mut c, mut json) = made.unwrap_or_else(|| values.value(&param.ty, &counts));
        if param.out && param.ty.is_followed() {
            write!(code, "uint64_t buffer{at}[1024] = {{0}}; OUTPUT(buffer{at}, {c});").unwrap();
            c = format!("buffer{at}");
            json = if result == 0 { json } else { Value::Null };
        }
        write!(code, "{} a{at} = {c};", c_type(&param.ty)).unwrap();
        write!(checks, "CHECK(!memcmp(seen[{at}], &a{at}, sizeof a{at}));").unwrap();
        expected.insert(param.name.clone(), json);
    }
    let arguments: Vec<_> = (0..params.len()).map(|at| format!("a{at}")).collect();
    write!(code, "result = {result}; CHECK({}({}) == result); {checks}", function.name, arguments.join(", ")).unwrap();
    (code, expected.into())
}

#[test]
fn passes_through_unchanged_and_is_decoded() {
    for release in schemas() {
        let (lab, schema) = (Lab::new(release.name), release.schema());
        let mut values = Values { schema: &schema, random: fastrand::Rng::with_seed(7), length: 0, turn: 0, depth: 0 };
        let (mut code, mut main, mut expected) = (String::from(HARNESS), String::new(), Vec::new());
        for function in &schema.functions {
            let queries = function.params.iter().find_map(|param| match &param.ty {
                Type::Info { query, .. } => Some(&function.params[query.index].ty),
                _ => None,
            });
            let queries = match queries {
                Some(Type::Enum(item)) => &schema.enums[item.index].values[..],
                _ => &[],
            };
            let failure = *function.results.iter().rfind(|&&result| result != 0).unwrap();
            // Short lists, lists longer than a thread remembers, a failure, and then each query.
            let rounds = [(3, 0), (41, 0), (2, failure)].map(|(length, result)| (length, queries.first(), result));
            for (length, query, result) in rounds.into_iter().chain(queries.iter().map(|query| (9, Some(query), 0))) {
                values.length = length;
                let (body, args) = case(&mut values, function, query, result);
                writeln!(code, "static void case{}(void) {{ {body} }}", expected.len()).unwrap();
                write!(main, "case{}();", expected.len()).unwrap();
                let result = &schema.enumeration("ur_result_t").unwrap().constant(result).unwrap().name;
                expected.push(json!({"name": function.name, "result": result, "args": args}));
            }
        }
        stand_in(&lab, &schema, "");
        let program = caller(&lab, &format!("{code} int main() {{ hook = write_outputs; {main} }}"));
        // The second clock sends every call down the general path, and the layer is off in the last run.
        for clock in ["auto", "monotonic"] {
            assert_eq!(lab.record("", &program).env("URSCOPE_CLOCK", clock).ok().err, "");
            let calls = lab.calls();
            assert_eq!(calls.len(), expected.len());
            for (call, expected) in calls.iter().zip(&expected) {
                let got = json!({"name": call["name"], "result": call["result"], "args": call["args"]});
                assert!(&got == expected, "printed  {got}\nexpected {expected}");
            }
        }
        lab.command(&program).env("LD_PRELOAD", LAYER).ok();
    }
}

#[test]
fn re_entrant_calls_stay_nested() {
    let lab = Lab::latest();
    stand_in(&lab, &RELEASES.last().unwrap().schema(), "");
    let code = "static long depth; static void again(void) { if (++depth < 4) urQueueFinish((void *)(depth + 1)); }
        int main() { hook = again; urQueueFinish((void *)1); urQueueFlush(0); }";
    lab.record("", caller(&lab, code)).ok();
    let calls = lab.calls();
    let shape: Vec<_> = calls.iter().map(|call| json!([call["args"]["hQueue"], call["depth"]])).collect();
    assert_eq!(json!(shape), json!([["0x1", null], ["0x2", 1], ["0x3", 2], ["0x4", 3], [null, null]]));
    for pair in calls[..4].windows(2) {
        assert!(number(&pair[0]["start_ns"]) <= number(&pair[1]["start_ns"]));
        assert!(number(&pair[0]["end_ns"]) >= number(&pair[1]["end_ns"]));
    }
    let outer: u64 = [&calls[0], &calls[4]].iter().map(|it| number(&it["end_ns"]) - number(&it["start_ns"])).sum();
    assert_eq!(lab.report()["api"][0]["total_ns"], outer);
}

#[test]
fn an_unknown_release_is_forwarded_bit_for_bit() {
    let (lab, mut schema) = (Lab::latest(), RELEASES.last().unwrap().schema());
    schema.functions.retain(|function| function.name != "urQueueFinish");
    // It has a new function, and an old name with a signature that no release has had.
    let params = "long a, double b, long c, long d, long e, long f, long g, long h, float i";
    let more = format!(
        "int urQueueTeleport() {{ return 5; }} double urQueueFinish({params}) {{ return a + b + c + d + e + f + g + h + i; }}"
    );
    stand_in(&lab, &schema, &more);
    let code = format!(
        "int urQueueTeleport(); int main() {{ double (*finish)({params}) = urQueueFinish;
         for (int round = 0; round < 2; round++) printf(\"%g %d \", finish(1, 2.5, 4, 8, 16, 32, 64, 128, .25), urQueueTeleport()); }}"
    );
    let ran = lab.record("", caller(&lab, &code)).ok();
    assert_eq!((ran.out.as_str(), ran.err.lines().count()), ("255.75 5 255.75 5 ", 1));
    assert_has(&ran.err, "is a release of UR that urscope cannot decode");
    assert_has(&lab.urscope("report rec").ok().out, "cannot decode");
}
