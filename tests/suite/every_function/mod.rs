//! Every function of every schema, called as the real header declares it, against a generated stand-in for the
//! loader. No device supports them all.

pub mod stand_in;
mod values;

pub use stand_in::{caller, stand_in};

use crate::support::*;
use serde_json::{Map, Value, json};
use std::{fmt::Write, fs};
use ur_abi::{Constant, Function, RELEASES, Schema, Type};
use values::{Values, c_type};

/// Following one of these addresses would crash.
pub const UNMAPPED: (u64, u64) = (1 << 56, u64::MAX);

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
                size.member.iter().for_each(|param| made[param.index] = Some((capacity.to_string(), json!(capacity))));
                size.written
                    .iter()
                    .for_each(|param| made[param.index] = Some((format!("(uint64_t[]){{{len}}}"), json!(len))));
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
    write!(
        code,
        "result = {result}, calls_left = 1; CHECK({}({}) == result); {checks}",
        function.name,
        arguments.join(", ")
    )
    .unwrap();
    (code, expected.into())
}

/// A C program that calls each of these functions in several ways, and what should be printed for its calls.
pub fn program<'a>(
    schema: &Schema,
    functions: impl IntoIterator<Item = &'a Function>,
    addresses: (u64, u64),
    first: &str,
) -> (String, Vec<Value>) {
    let mut values = Values { schema, random: fastrand::Rng::with_seed(7), length: 0, turn: 0, depth: 0, addresses };
    let (mut code, mut main, mut expected) = (String::from(HARNESS), String::new(), Vec::new());
    for function in functions {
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
    (format!("{code} int main() {{ {first} hook = write_outputs; {main} }}"), expected)
}

#[track_caller]
pub fn assert_printed(calls: &[Value], expected: &[Value]) {
    for (call, expected) in calls.iter().zip(expected) {
        let got = json!({"name": call["name"], "result": call["result"], "args": call["args"]});
        assert!(&got == expected, "printed  {got}\nexpected {expected}");
    }
    assert_eq!(calls.len(), expected.len());
}

#[test]
fn passes_through_unchanged_and_is_decoded() {
    for release in schemas() {
        let (lab, schema) = (Lab::new(release.name), release.schema());
        let (code, expected) = program(&schema, &schema.functions, UNMAPPED, "");
        stand_in(&lab, &schema, "");
        let program = caller(&lab, &code);
        // With a header the schema is interpreted. The second clock sends every call down the general path.
        for header in [None, lab.runtime.api_header().ok()] {
            for clock in ["auto", "monotonic"] {
                let mut command = lab.record("--device off", &program);
                command.env("URSCOPE_CLOCK", clock).envs(header.iter().map(|header| ("URSCOPE_UR_HEADER", header)));
                assert_eq!(command.ok().err, "");
                assert_printed(&lab.calls(), &expected);
                assert_eq!(lab.report()["processes"][0]["release"] == release.name, header.is_none());
            }
        }
        assert_eq!(lab.record("", &program).ok().err, "");
        assert_printed(&lab.calls(), &expected);
        lab.command(&program).env("LD_PRELOAD", LAYER).ok();
    }
}

#[test]
fn a_loader_that_is_linked_statically_is_no_different() {
    let (lab, schema) = (Lab::latest(), RELEASES.last().unwrap().schema());
    let (header, (code, expected)) =
        (lab.runtime.api_header().unwrap(), program(&schema, &schema.functions, UNMAPPED, ""));
    fs::write(lab.path("loader.c"), stand_in::functions(&schema.functions, "")).unwrap();
    // These start their functions with different instructions.
    for (compiling, linking) in [(["-O0", "-fcf-protection"], "-pie"), (["-O2", "-fno-ipa-icf"], "-no-pie")] {
        lab.command("gcc").args(compiling).args(["-fPIE", "-c", "loader.c"]).ok();
        let program = stand_in::caller_with(&lab, &code, &header, &["loader.o", linking]);
        assert_eq!(lab.record("--device off", &program).env("URSCOPE_UR_HEADER", &header).ok().err, "");
        assert_printed(&lab.calls(), &expected);
        assert_eq!(lab.report()["processes"][0]["entrance"], "detour");

        assert_has(&lab.record("", &program).ok().err, "arguments are not recorded");
        assert_eq!(names(&lab.calls()), names(&expected));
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
    let outer: u64 =
        [&calls[0], &calls[4]].iter().map(|call| number(&call["end_ns"]) - number(&call["start_ns"])).sum();
    assert_eq!(lab.report()["api"][0]["total_ns"], outer);
}
