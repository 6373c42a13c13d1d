//! `cargo xtask layouts`: has bindgen read the headers of CUPTI, PTI and XPTI, and keeps the offsets, types and values
//! that urscope uses. The results are committed, so only this command needs the headers and libclang.

mod wanted;

use anyhow::{Context, Result, bail};
use regex::Regex;
use std::{env, fmt::Write, fs, path::Path, path::PathBuf, process::Command};
use wanted::Wanted;
use xtask::{cache, quietly, root, runtime::Installation};

/// What bindgen wrote, with a space between any two tokens.
struct Bindings(String);

impl Bindings {
    fn of(wanted: &Wanted, include: &Path) -> Result<Self> {
        // PyPI's libclang comes without `stddef.h`.
        let builtin = String::from_utf8(Command::new("cc").arg("-print-file-name=include").output()?.stdout)?;
        let builder = bindgen::builder()
            .header_contents(
                "wanted.h",
                &wanted.headers.split(' ').map(|header| format!("#include <{header}>\n")).collect::<String>(),
            )
            .clang_args(wanted.language)
            .clang_args(["-I", &include.to_string_lossy(), "-isystem", builtin.trim()])
            .opaque_type("std::.*")
            .disable_name_namespacing()
            .prepend_enum_name(false)
            .translate_enum_integer_types(true)
            .generate_comments(false)
            .formatter(bindgen::Formatter::None);
        let types = wanted.structs.iter().map(|item| item.1).chain(wanted.enums.iter().map(|item| item.0));
        let builder = types.fold(builder, |builder, name| builder.allowlist_type(format!("(xpti::)?{name}")));
        Ok(Self(builder.generate()?.to_string()))
    }

    /// The first group of the pattern.
    fn find(&self, pattern: &str) -> Result<&str> {
        let found = Regex::new(pattern)?.captures(&self.0).with_context(|| format!("bindgen wrote no {pattern}"))?;
        Ok(found.get(1).context("the pattern has a group")?.as_str().trim())
    }

    /// As the C compiler has it, from the assertions that bindgen writes.
    fn offset(&self, item: &str, field: &str) -> Result<&str> {
        self.find(&format!(r#""Offset of field: {item}::{field}"\] \[[^\]]*- (\d+)usize"#))
    }

    fn type_of(&self, item: &str, field: &str) -> Result<&str> {
        let mut ty = self.find(&format!(r"pub struct {item} \{{[^}}]*?pub {field} : ([^,]*),"))?;
        loop {
            return Ok(match ty.rsplit(' ').next().unwrap_or(ty) {
                _ if ty.starts_with('*') => "*const u8",
                "u8" | "c_uchar" => "u8",
                "u16" => "u16",
                "u32" | "c_uint" => "u32",
                "u64" | "usize" | "c_ulonglong" => "u64",
                alias if alias == ty => {
                    ty = self
                        .find(&format!(r"pub type {alias} = ([^;]*);"))
                        .or_else(|_| self.find(&format!(r"pub use self :: (\w+) as {alias} ;")))?;
                    continue;
                }
                _ => bail!("{item}.{field} has the type {ty}"),
            });
        }
    }
}

fn write(wanted: &Wanted, include: &Path) -> Result<()> {
    let (bindings, library) = (Bindings::of(wanted, include)?, wanted.library);
    let mut code = format!("//! {library}'s constants and layouts. `cargo xtask layouts` writes this file.\n");
    code += "#![allow(non_upper_case_globals)]\n\nuse ur_host::foreign::Field;\n\n";
    for (item, ty, constants) in wanted.enums {
        for constant in constants.split_whitespace() {
            writeln!(
                code,
                "pub const {constant}: {ty} = {};",
                bindings.find(&format!(r" {constant} : {item} = (\d+)"))?
            )?;
        }
    }
    for (module, item, fields) in wanted.structs {
        writeln!(code, "\n/// `{item}`.\npub mod {module} {{\n    use super::Field;")?;
        for field in fields.split_whitespace() {
            let (ty, offset) = (bindings.type_of(item, field)?, bindings.offset(item, field)?);
            writeln!(code, "    pub const {}: Field<{ty}> = Field::at({offset});", field.trim_start_matches('_'))?;
        }
        code += "}\n";
    }
    let output = root().join(wanted.output);
    fs::write(&output, code)?;
    eprintln!("{}", output.display());
    quietly(Command::new("rustfmt").arg(output))
}

fn main() -> Result<()> {
    let pti = PathBuf::from(env::args_os().nth(1).context("name the folder that holds PTI's headers")?);
    let packages =
        ["libclang==18.*", "nvidia-cuda-cupti==13.0.*", "nvidia-cuda-runtime==13.0.*", "nvidia-cuda-crt==13.0.*"];
    let lib = cache::pip("layouts-1", &packages)?.join("lib");
    let python = fs::read_dir(lib)?.next().context("the environment has no Python")??;
    let installed = python.path().join("site-packages");
    // SAFETY: there is no other thread.
    unsafe { env::set_var("LIBCLANG_PATH", installed.join("clang/native")) };
    write(&wanted::CUPTI, &installed.join("nvidia/cu13/include"))?;
    write(&wanted::PTI, &pti)?;
    write(&wanted::XPTI, &Installation::latest()?.prefix.join("include"))
}
