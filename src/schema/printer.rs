//! Holds a schema against a shared loader's `urPrint*` functions, which name every parameter, field and constant as
//! that build has it. They are there even in a file that is stripped.

use anyhow::{Result, ensure};
use std::{collections::HashMap, ffi::CStr, mem::transmute, path::Path};
use ur_abi::{LoaderFile, MAX_HEAD, Member, Schema};
use ur_host::foreign::{Address, Module, is_named};

/// Larger than any struct, so that it can be passed for each. Zeros have no pointer to follow.
#[repr(C)]
struct Zeros([u64; 256]);

const ROOM: usize = 1 << 14;

/// What `print` writes to the buffer that it is given. `None` if it fails, or is cut short: old builds print a false
/// `ur_bool_t` as a NUL.
fn printed(print: impl FnOnce(*mut u8, usize, *mut usize) -> u32) -> Option<String> {
    let mut text = vec![0; ROOM];
    (print(text.as_mut_ptr(), ROOM, &mut 0) == 0).then_some(())?;
    Some(CStr::from_bytes_until_nul(&text).ok()?.to_string_lossy().into_owned()).filter(|text| !text.ends_with("= "))
}

/// Each `.name =` that is inside this many braces.
fn names_in(text: &str, braces: usize) -> Vec<&str> {
    let depth = |at: usize| text[..at].matches('{').count().wrapping_sub(text[..at].matches('}').count());
    let ends = text.match_indices(" = ").map(|(at, _)| at).filter(|&at| depth(at) == braces);
    ends.filter_map(|at| text[..at].rsplit('.').next()).collect()
}

fn same_members(owner: &str, members: &[Member], real: &[&str]) -> Result<()> {
    let declared: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
    ensure!(declared == real, "{owner} has ({}), and the header has ({})", real.join(", "), declared.join(", "));
    Ok(())
}

/// Returns how many things agree. That is none for a loader that has no printer, or cannot be opened here.
pub fn compare(path: &Path, file: &LoaderFile, schema: &Schema) -> Result<usize> {
    let symbols = file.symbols();
    let squeezed = |name: &str| name.trim_end_matches("_t").replace('_', "").to_lowercase();
    let printers: HashMap<_, _> = symbols
        .keys()
        .filter_map(|symbol| Some((squeezed(&format!("ur{}", symbol.strip_prefix("urPrint")?)), *symbol)))
        .collect();
    // Any other library may do work of its own when it is opened.
    let is_wanted = is_named(path, "libur_loader") && !printers.is_empty();
    let Some(loader) = is_wanted.then(|| Module::open(path).ok()).flatten() else { return Ok(0) };
    let printer = |of: &str| loader.symbol(printers.get(&squeezed(of))?);

    let (zeros, mut agreed) = (Zeros([0; _]), 0);
    let params = [&raw const zeros; MAX_HEAD];
    type OfCall = unsafe extern "C" fn(u32, *const *const Zeros, *mut u8, usize, *mut usize) -> u32;
    type OfStruct = unsafe extern "C" fn(Zeros, *mut u8, usize, *mut usize) -> u32;
    type OfConstant = unsafe extern "C" fn(u32, *mut u8, usize, *mut usize) -> u32;
    // SAFETY: those are their signatures in `ur_print.h`. A struct of more than 16 bytes is passed on the stack.
    unsafe {
        for function in schema.functions.iter().filter(|function| !function.opaque) {
            let Some(print) = printer("ur_function_params").map(|symbol| transmute::<Address, OfCall>(symbol)) else {
                break;
            };
            let Some(text) = printed(|a, b, c| print(function.id, params.as_ptr(), a, b, c)) else { continue };
            same_members(&function.name, &function.params, &names_in(&text, 0))?;
            agreed += 1;
        }
        // Any that has a `pNext` and more is that large in every build.
        for item in schema.structs.iter().filter(|item| item.stype.is_some() && item.size > 16) {
            let Some(print) = printer(&item.name).map(|symbol| transmute::<Address, OfStruct>(symbol)) else {
                continue;
            };
            let Some(text) = printed(|a, b, c| print(Zeros([0; _]), a, b, c)) else { continue };
            same_members(&item.name, &item.fields, &names_in(&text, 1))?;
            agreed += 1;
        }
        // A version is printed as its number.
        for item in schema.enums.iter().filter(|item| item.name != "ur_api_version_t") {
            let found = printer(&item.name).or_else(|| printer(&item.name.replace("_flag_t", "_flags_t")));
            let Some(print) = found.map(|symbol| transmute::<Address, OfConstant>(symbol)) else { continue };
            for constant in &item.values {
                // A constant that is deprecated has no name there.
                let name = printed(|a, b, c| print(constant.value, a, b, c));
                let Some(name) = name.filter(|name| name.starts_with("UR_") && !name.contains(' ')) else { continue };
                ensure!(name == constant.name, "it has {name} where the header has {}", constant.name);
                agreed += 1;
            }
        }
    }
    Ok(agreed)
}

#[test]
fn only_the_outermost_names_count() {
    let text = ".hQueue = nullptr, .origin = (struct ur_rect_offset_t){.x = 0, .y = 0.5}, .size = 0";
    assert_eq!([names_in(text, 0), names_in(text, 1)], [vec!["hQueue", "origin", "size"], vec!["x", "y"]]);
}
