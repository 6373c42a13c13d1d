//! Finds the schema of a loader: a built-in one, one that the command imports from its header, or its bare names.

use super::slots::{self, SPARE};
use crate::sys::{child, shield::with_files};
use anyhow::{Context, Result, bail, ensure};
use std::{env, path::Path, process::Command};
use ur_abi::{RELEASES, Release, Schema};
use ur_host::foreign::loaded_paths;

// `PACKED`, which has the schema of each of `RELEASES`, already linked.
include!(concat!(env!("OUT_DIR"), "/schemas.rs"));

pub struct Description {
    /// `None` for a schema that has no generated wrappers.
    pub release: Option<&'static Release>,
    pub schema: Schema,
    /// For the recording.
    pub json: &'static str,
}

/// Its place in [`RELEASES`].
pub fn number(release: &Release) -> usize {
    RELEASES.iter().position(|known| known.name == release.name).expect("it is one of them")
}

/// It lacks what only readers need, and loads faster than [`Release::schema`].
fn unpack(release: &Release) -> Schema {
    postcard::from_bytes(PACKED[number(release)]).expect("the build wrote it")
}

impl Description {
    pub fn of_release(release: &'static Release) -> Self {
        Self { release: Some(release), schema: unpack(release), json: release.json }
    }

    /// Past the spare slots, new functions are left out.
    pub fn of_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut spare = 0..SPARE;
        let names = names.into_iter().filter(|name| slots::exported(name).is_some() || spare.next().is_some());
        let schema = Schema::of_names(names, &RELEASES.iter().map(unpack).collect::<Vec<_>>());
        Self { release: None, json: schema.to_json().leak(), schema }
    }

    /// The error says why there is none, and what the user can do.
    pub fn imported(loader: &Path) -> Result<Self> {
        let Some(command) = env::var_os(ur_host::COMMAND).filter(|path| !path.is_empty()) else {
            bail!("its header takes the urscope command to import. Set {} to the path of that", ur_host::COMMAND);
        };
        let mut import = Command::new(&command);
        import.arg("schema").arg(loader);
        // It opens the loader, which must not start the program's logs and subscribers a second time.
        let is_withheld =
            |name: &[u8]| [&b"LD_PRELOAD"[..], b"UR_LOG", b"XPTI_"].iter().any(|prefix| name.starts_with(prefix));
        env::vars_os()
            .filter(|variable| is_withheld(variable.0.as_encoded_bytes()))
            .for_each(|variable| _ = import.env_remove(variable.0));
        // The install that the program was built against may be where its other libraries are.
        import.args(loaded_paths().into_iter().filter(|path| path.is_absolute()));
        let output = with_files(|| child::output(&mut import)).context("the import failed")?;
        let output = output.with_context(|| format!("cannot start {}", command.display()))?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let reason = said.trim().rsplit_once("urscope: ").map(|(_, reason)| reason.to_owned());
            bail!(reason.unwrap_or(format!("the import of its header ended with {}", output.status)));
        }
        let json = String::from_utf8(output.stdout)?.leak();
        let schema = Schema::parse(json).with_context(|| format!("{} gave no schema", command.display()))?;
        let new = schema.functions.iter().filter(|function| slots::exported(&function.name).is_none()).count();
        ensure!(new <= SPARE, "its header has {new} functions that are new, and the limit is {SPARE}");
        Ok(Self { release: None, schema, json })
    }
}
