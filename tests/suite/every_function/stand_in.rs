//! Generated stand-ins for the loader.

use super::values::c_type;
use crate::support::*;
use object::{Object, ObjectSection};
use std::{fmt::Write, fs, path::Path, path::PathBuf};
use ur_abi::{Function, LoaderFile, RELEASES, SHARED_LOADER, Schema, Type};

/// C for functions that keep the bytes of the arguments they got, run a hook, and return what they are told to. Once
/// `calls_left` is 0, they only succeed.
pub fn functions<'a>(functions: impl IntoIterator<Item = &'a Function>, prefix: &str) -> String {
    let mut code = String::from(
        "#include <stdint.h>\n#include <string.h>\ntypedef struct { uint64_t words[3]; } triple;\n\
         unsigned char seen[32][24]; uint32_t result; void (*hook)(void); int calls_left = -1;\n",
    );
    for function in functions {
        let ty = |ty| if matches!(ty, &Type::Struct(_)) { "triple" } else { c_type(ty) };
        let params: Vec<_> = function.params.iter().map(|param| format!("{} {}", ty(&param.ty), param.name)).collect();
        let keep = function
            .params
            .iter()
            .zip(0..)
            .map(|(param, at)| format!("memcpy(seen[{at}], &{0}, sizeof {0});", param.name));
        let (name, params, keep) = (&function.name, params.join(", "), keep.collect::<String>());
        let count = "if (!calls_left) return 0; if (calls_left > 0) calls_left--;";
        writeln!(code, "uint32_t {prefix}{name}({params}) {{ {count} {keep} if (hook) hook(); return result; }}")
            .unwrap();
    }
    code
}

/// A shared loader that urscope does not know.
pub fn unknown_stand_in(lab: &Lab, schema: &Schema, more: &str) -> PathBuf {
    let padding = "__attribute__((section(\".rodata.last\"))) const char room_for_a_fingerprint[4] = \"any\";";
    fs::write(lab.path("stand_in.c"), functions(&schema.functions, "") + more + padding).unwrap();
    let soname = format!("-Wl,-soname,{SHARED_LOADER}");
    lab.command("gcc").args(["-shared", "-fPIC", "stand_in.c", &soname, "-o", SHARED_LOADER]).ok();
    lab.path(SHARED_LOADER)
}

/// One that passes for Intel's build of the schema's release, so that it gets the generated wrappers.
pub fn stand_in(lab: &Lab, schema: &Schema, more: &str) -> PathBuf {
    let path = unknown_stand_in(lab, schema, more);
    let release = RELEASES.iter().find(|release| release.name == schema.release).unwrap();
    set_fingerprint(&path, release.builds().next().unwrap());
    path
}

/// Changes the last four bytes of the read-only data. A CRC is linear, so its last 32 steps can be run backwards.
fn set_fingerprint(path: &Path, wanted: u32) {
    let mut bytes = fs::read(path).unwrap();
    let (start, len) = object::File::parse(&*bytes).unwrap().section_by_name(".rodata").unwrap().file_range().unwrap();
    let difference = LoaderFile::parse(&bytes).unwrap().fingerprint().unwrap() ^ wanted;
    let change =
        (0..32).fold(difference, |bits, _| if bits >> 31 == 1 { (bits ^ 0xedb8_8320) << 1 | 1 } else { bits << 1 });
    bytes[(start + len - 4) as usize..].iter_mut().zip(change.to_le_bytes()).for_each(|(byte, by)| *byte ^= by);
    fs::write(path, bytes).unwrap();
}

/// Builds C that calls the stand-in.
pub fn caller(lab: &Lab, code: &str) -> PathBuf {
    // An old-style run path comes before LD_LIBRARY_PATH, which holds the real loader.
    caller_with(
        lab,
        code,
        &lab.runtime.api_header().unwrap(),
        &[SHARED_LOADER, "-Wl,--disable-new-dtags,-rpath,$ORIGIN"],
    )
}

/// The same against any header, with these files and flags.
pub fn caller_with(lab: &Lab, code: &str, header: &Path, more: &[&str]) -> PathBuf {
    let prelude = "#include <stdbool.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <ur_api.h>\n\
        extern unsigned char seen[32][24]; extern uint32_t result; extern void (*hook)(void); extern int calls_left;\n";
    fs::write(lab.path("caller.c"), format!("{prelude}{code}")).unwrap();
    let mut gcc = lab.command("gcc");
    gcc.args(["-w", "-Wno-error=int-conversion", "-Wno-error=incompatible-pointer-types", "caller.c", "-o", "caller"]);
    gcc.args(more).arg("-I").arg(header.with_file_name("")).ok();
    lab.path("caller")
}
