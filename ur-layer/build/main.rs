//! Generates the layer's exports and wrappers from the schemas. Releases that agree on a function share its wrapper.

mod capture;
#[path = "../src/capture/history.rs"]
mod history;

use capture::Capture;
use std::collections::{BTreeMap, BTreeSet};
use std::{env, fmt::Write, fs, path::PathBuf};
use ur_abi::{Function, RELEASES, Schema, Type};

/// Slots for functions that no release has.
const SPARE: usize = 256;

/// Hands out one number per distinct piece of code.
#[derive(Default)]
struct Distinct(BTreeMap<String, usize>);

impl Distinct {
    fn number(&mut self, code: String) -> usize {
        let next = self.0.len();
        *self.0.entry(code).or_insert(next)
    }
}

/// How a parameter is passed, and the first head word that it fills.
fn parameter(schema: &Schema, ty: &Type, offset: usize) -> String {
    let passed_as = match (ty, schema.size_of(ty)) {
        (Type::Struct(_), 24) if schema.head_words(ty) == 3 => "Triple",
        (Type::Struct(_) | Type::F32 | Type::Array { .. } | Type::Union { .. }, _) => {
            panic!("cannot pass {ty:?} by value")
        }
        (_, 1) => "u8",
        (_, 4) => "u32",
        _ => "u64",
    };
    format!("a{offset} @ {offset}: {passed_as}")
}

fn wrapper(capture: &mut Capture, function: &Function, slot: usize, history: [usize; 3]) -> String {
    let schema = capture.schema;
    let params: Vec<_> = function.params.iter().map(|param| parameter(schema, &param.ty, param.offset)).collect();
    let (inputs, outputs) = (capture.params(function, false), capture.params(function, true));
    let ([start, middle, end], head) = (history, schema.head_len(function));
    let follows = !inputs.is_empty();
    let places: u64 = function.params.iter().filter(|param| param.out).map(|param| 1 << param.offset).sum();
    let constants = format!("{slot}, {head}, {places}, {follows}, ({start}, {middle}), ({middle}, {end})");
    format!("{constants}, ({}), |w, a| {{ {inputs} }}, {{ {outputs} }}", params.join(", "))
}

/// Without what only readers need.
fn pack(schema: &Schema) -> Vec<u8> {
    let mut schema = schema.clone();
    schema.functions.iter_mut().for_each(|function| (function.results, function.refusals) = (Vec::new(), Vec::new()));
    postcard::to_stdvec(&schema).expect("a schema is plain data")
}

/// The functions that fill a loader's tables, in any release.
fn getters(schemas: &[Schema]) -> String {
    let getters: BTreeSet<_> = schemas.iter().flat_map(|schema| &schema.tables).map(|table| &table.getter).collect();
    let mut code = format!("static GETTERS: &[&str] = &{:?};\n", getters.iter().collect::<Vec<_>>());
    for (index, getter) in getters.iter().enumerate() {
        _ = writeln!(code, "export_getter!({getter}, {index});");
    }
    code
}

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build");
    println!("cargo::rerun-if-changed=src/capture/history.rs");
    // SYCL calls UR from destructors, so the layer must outlast every `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // The tables that we fill must lead to our own exports, even if the program defines the same names.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,liburscope.so");

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    let schemas: Vec<_> = RELEASES.iter().map(|release| release.schema()).collect();
    // Each name has a slot, and room in each thread's history for its largest inputs and outputs.
    let mut sizes = BTreeMap::<&str, [usize; 2]>::new();
    for (schema, function) in
        schemas.iter().flat_map(|schema| schema.functions.iter().map(move |function| (schema, function)))
    {
        let size = sizes.entry(&function.name).or_default();
        *size = [false, true].map(|out| size[usize::from(out)].max(history::remembered(schema, function, out)));
    }
    let (mut exports, mut slots, mut history) = (String::new(), BTreeMap::new(), 0);
    for (slot, (name, [inputs, outputs])) in sizes.iter().enumerate() {
        slots.insert(*name, (slot, [history, history + inputs, history + inputs + outputs]));
        history += inputs + outputs;
        _ = writeln!(exports, "export!(#[unsafe(no_mangle)] {name}, {slot});");
    }
    let (count, names) = (sizes.len(), sizes.keys().copied().collect::<Vec<_>>());
    let spares: Vec<_> = (count..count + SPARE).map(|slot| format!("spare{slot}")).collect();
    spares.iter().zip(count..).for_each(|(name, slot)| _ = writeln!(exports, "export!({name}, {slot});"));
    let all = format!("{}, {}", names.join(", "), spares.join(", "));
    _ = writeln!(exports, "pub static EXPORTS: [unsafe extern \"C\" fn(); SLOT_COUNT] = [{all}];");
    fs::write(out.join("exports.rs"), exports)?;
    fs::write(out.join("history.rs"), format!("static HISTORY: AtomicUsize = AtomicUsize::new({history});"))?;
    let table = format!(
        "pub const SPARE: usize = {SPARE}; const EXPORTED: usize = {count}; pub static NAMES: [&str; EXPORTED] = {names:?};"
    );
    fs::write(out.join("slots.rs"), table)?;
    fs::write(out.join("getters.rs"), getters(&schemas))?;

    let mut packed = String::new();
    for schema in &schemas {
        let path = out.join(&schema.release);
        fs::write(&path, pack(schema))?;
        _ = write!(packed, "include_bytes!({path:?}), ");
    }
    fs::write(out.join("schemas.rs"), format!("static PACKED: &[&[u8]] = &[{packed}];"))?;

    let (mut wrappers, mut structs, mut releases) = (Distinct::default(), Distinct::default(), String::new());
    for schema in &schemas {
        let mut capture = Capture { schema, structs: &mut structs };
        releases += "Generated { wrappers: &[";
        for function in &schema.functions {
            let (slot, history) = slots[function.name.as_str()];
            _ = write!(releases, "&w{}::WRAPPER, ", wrappers.number(wrapper(&mut capture, function, slot, history)));
        }
        _ = writeln!(releases, "], link: {} }},", capture.link());
    }
    let mut code = format!("static RELEASES: &[Generated] = &[{releases}];\n");
    for (body, number) in &structs.0 {
        _ = writeln!(code, "fields!(s{number}, |w, p| {{ {body} }});");
    }
    for (body, number) in &wrappers.0 {
        _ = writeln!(code, "wrapper!(w{number}, {body});");
    }
    fs::write(out.join("wrappers.rs"), code)
}
