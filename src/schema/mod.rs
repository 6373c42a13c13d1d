//! Chooses the schema for a loader. The layer runs `urscope schema` when it meets a build that it does not know.

mod header;
mod printer;
mod search;

pub use header::HeaderFlag;

use anyhow::{Context, Result, anyhow, ensure};
use std::{io::Write, path::Path, path::PathBuf, process::ExitCode};
use ur_abi::{LoaderFile, Schema, import::Imported};

/// Print the schema that its header gives a loader, as JSON
#[derive(clap::Args)]
pub struct PrintSchema {
    #[command(flatten)]
    header: HeaderFlag,
    /// The library or program that holds the loader
    loader: PathBuf,
    /// The other libraries of the program
    libraries: Vec<PathBuf>,
}

/// A header that is the loader's.
pub struct Proved {
    pub imported: Imported,
    pub header: PathBuf,
    /// Where it was found, and what it was held against.
    pub evidence: Vec<String>,
}

impl PrintSchema {
    pub fn run(self) -> Result<ExitCode> {
        let proved = self.header.prove(&self.loader, &self.libraries)?;
        std::io::stdout().write_all(proved.imported.schema.to_json().as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}

fn try_header(loader: &Path, file: &LoaderFile, candidate: &search::Candidate) -> Result<Proved> {
    let imported = header::import(&candidate.path)?;
    let compare = || anyhow::Ok((imported.fit(file)?, printer::compare(loader, file, &imported.schema)?));
    let (signatures, printed) = compare().with_context(|| format!("{} does not fit it", candidate.path.display()))?;
    // Signatures alone say nothing of structs and constants.
    let is_proved = candidate.belongs || (signatures > 0 && (printed > 0 || candidate.is_with_archive));
    ensure!(is_proved, "nothing shows that {} is its header", candidate.path.display());
    let evidence = [
        (true, candidate.origin.to_owned()),
        (true, "declares the same functions".into()),
        (signatures > 0, format!("agrees with the loader's symbols on {signatures} signatures")),
        (printed > 0, format!("agrees with its printer on {printed} functions, structs and constants")),
    ];
    let evidence = evidence.into_iter().filter(|clue| clue.0).map(|clue| clue.1).collect();
    Ok(Proved { imported, header: candidate.path.clone(), evidence })
}

impl HeaderFlag {
    /// The header that was named, or else the first that is found and fits. The error says why the likeliest did not.
    pub fn prove(&self, loader: &Path, libraries: &[PathBuf]) -> Result<Proved> {
        let cannot_read = || format!("cannot read {}", loader.display());
        let bytes = ur_host::map(loader).with_context(cannot_read)?;
        let file = LoaderFile::parse(&bytes).with_context(cannot_read)?;
        let candidates = match self.named()? {
            Some(path) => vec![search::Candidate { path, origin: "was named", belongs: true, is_with_archive: false }],
            None => search::candidates(loader, libraries),
        };
        let mut first = None;
        for candidate in &candidates {
            match try_header(loader, &file, candidate) {
                Ok(proved) => return Ok(proved),
                Err(error) => first = first.or(Some(error).filter(|_| candidate.belongs)),
            }
        }
        let cause = first.map_or("its ur_api.h was not found".into(), |error| format!("{error:#}"));
        Err(anyhow!("{cause}. Name the one that it was built with by --ur-header or URSCOPE_UR_HEADER"))
    }

    /// For a client of the loader.
    pub fn schema(&self, loader: &Path) -> Result<Schema> {
        match ur_host::loader_in(loader).and_then(|found| found.release) {
            Some(release) => Ok(release.schema()),
            None => Ok(self.prove(loader, &[]).with_context(|| loader.display().to_string())?.imported.schema),
        }
    }
}
