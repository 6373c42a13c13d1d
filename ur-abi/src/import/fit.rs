//! Holds a header against what a loader's symbols say of its functions.

use super::header::{Header, Piece, pattern};
use super::imported::Imported;
use crate::{LoaderFile, is_adapter_function};
use anyhow::{Result, bail, ensure};
use std::collections::BTreeSet;

/// A C type as a compiler names it, without `const`: `unsigned long**`. It is `None` where that is not known.
pub(super) fn spelling(header: &Header, param: &Piece) -> Option<String> {
    let found = pattern!(r"^(?:const )?(\w+) ((?:\*|const| )*)\w+$").captures(&param.code)?;
    let (mut name, stars) = (&found[1], "*".repeat(found[2].matches('*').count()));
    for _ in 0..4 {
        name = header.aliases.get(name).map_or(name, String::as_str);
    }
    let is_tag = [&header.enums, &header.structs, &header.unions].into_iter().flatten().any(|item| item.name == name);
    Some(match name {
        "uint8_t" => format!("unsigned char{stars}"),
        "uint32_t" => format!("unsigned int{stars}"),
        "int32_t" => format!("int{stars}"),
        "uint64_t" | "size_t" | "uintptr_t" => format!("unsigned long{stars}"),
        "void" | "char" | "bool" | "int" | "float" | "double" => format!("{name}{stars}"),
        _ if is_tag => format!("{name}{stars}"),
        _ if header.handles.iter().any(|handle| handle == name) => format!("{name}_*{stars}"),
        _ => return None,
    })
}

/// Of a C++ function, spelt in the same way.
fn parameters(symbol: &str) -> Option<Vec<String>> {
    let text = cpp_demangle::Symbol::new(symbol).ok()?.demangle(&Default::default()).ok()?;
    let list = text.split_once('(')?.1.strip_suffix(')')?.replace(" const", "");
    Some(pattern!(r"(?:[^,(]|\([^)]*\))+").find_iter(&list).map(|found| found.as_str().trim().to_owned()).collect())
}

fn some(names: &[&&str]) -> String {
    let more = if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
    format!("{}{more}", names[0])
}

impl Imported {
    /// The error says what contradicts the header. The answer is how many signatures were compared.
    pub fn fit(&self, loader: &LoaderFile) -> Result<usize> {
        let ours: BTreeSet<_> =
            self.spellings.keys().map(String::as_str).filter(|function| is_adapter_function(function)).collect();
        let theirs: BTreeSet<_> = loader.names().into_iter().filter(|function| is_adapter_function(function)).collect();
        let (new, gone): (Vec<_>, Vec<_>) = (theirs.difference(&ours).collect(), ours.difference(&theirs).collect());
        ensure!(new.is_empty(), "the loader has {}, which the header lacks", some(&new));
        ensure!(gone.is_empty() || theirs.is_empty(), "the header has {}, which the loader lacks", some(&gone));

        let mut compared = 0;
        for (name, real) in loader.twins().into_iter().filter_map(|(name, twin)| Some((name, parameters(twin)?))) {
            let (declared, takes) = (&self.spellings[name], real.len());
            ensure!(declared.len() == takes, "{name} takes {takes} arguments, and the header has {}", declared.len());
            for (number, (declared, real)) in (1..).zip(declared.iter().zip(&real)) {
                if let Some(declared) = declared.as_ref().filter(|&declared| declared != real) {
                    bail!("argument {number} of {name} is `{real}`, and the header has `{declared}`");
                }
            }
            compared += 1;
        }
        Ok(compared)
    }
}
