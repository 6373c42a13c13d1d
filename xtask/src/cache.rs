//! Packages installed for development, kept between runs.

use crate::quietly;
use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use std::{collections::HashMap, env, fs, path::Path, path::PathBuf, process::Command, time::Duration};

/// `$URSCOPE_DEV_CACHE`, or `urscope-dev` in the user's cache folder.
pub fn folder() -> Result<PathBuf> {
    let var = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user = || Some(var("XDG_CACHE_HOME").or(env::home_dir().map(|home| home.join(".cache")))?.join("urscope-dev"));
    var("URSCOPE_DEV_CACHE").or_else(user).context("set HOME or URSCOPE_DEV_CACHE")
}

/// The folder `name` in the cache, which `fill` makes once, however many processes ask at a time.
pub fn entry(name: &str, what: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let (root, path) = (folder()?, folder()?.join(name));
    let done = path.join(".complete");
    if done.exists() {
        return Ok(path);
    }
    fs::create_dir_all(&root).with_context(|| format!("cannot create {}", root.display()))?;
    let lock = fs::File::create(root.join(format!("{name}.lock")))?;
    lock.lock()?;
    if !done.exists() {
        if path.exists() {
            fs::remove_dir_all(&path)?;
        }
        eprintln!("Installing {what} into {}", path.display());
        let spinner = ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {elapsed}")?);
        spinner.enable_steady_tick(Duration::from_millis(100));
        fill(&path).with_context(|| format!("cannot install {what}"))?;
        spinner.finish_and_clear();
        fs::write(done, "")?;
    }
    Ok(path)
}

/// It takes `micromamba` on the PATH.
pub fn conda_into(prefix: &Path, packages: &[&str]) -> Result<()> {
    let options = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
    quietly(Command::new("micromamba").args(options).arg(prefix).args(packages))
}

/// A prefix that holds these packages from conda-forge.
pub fn conda(name: &str, packages: &[&str]) -> Result<PathBuf> {
    entry(name, &packages.join(", "), |prefix| conda_into(prefix, packages))
}

/// Unpacks packages of a release of Debian, such as `trixie`, whatever the system is. It needs no root.
pub fn debian_into(folder: &Path, release: &str, packages: &[&str]) -> Result<()> {
    let apt = folder.join("apt");
    fs::create_dir_all(apt.join("lists/partial"))?;
    let source = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian";
    fs::write(apt.join("sources.list"), format!("{source} {release} main"))?;
    let options =
        [("Etc::SourceList", "sources.list"), ("Etc::SourceParts", "none"), ("State::Lists", "lists"), ("Cache", ".")];
    let options = options.map(|(option, path)| format!("-oDir::{option}={}", apt.join(path).display()));
    let apt_get = |task: &str, packages: Vec<String>| {
        quietly(Command::new("apt-get").current_dir(&apt).args(&options).arg(task).args(packages))
    };
    apt_get("update", Vec::new())?;
    apt_get("download", packages.iter().map(|package| format!("{package}/{release}")).collect())?;
    for file in fs::read_dir(&apt)? {
        let path = file?.path();
        if path.extension().is_some_and(|extension| extension == "deb") {
            quietly(Command::new("dpkg").arg("--extract").arg(path).arg(folder))?;
        }
    }
    Ok(fs::remove_dir_all(apt)?)
}

pub fn pip_into(prefix: &Path, arguments: &[&str]) -> Result<()> {
    quietly(Command::new(prefix.join("bin/pip")).args(["install", "--no-compile", "--no-cache-dir"]).args(arguments))
}

/// A virtual environment has its own pip, and its packages land in its own `lib` on every distribution.
pub fn venv(prefix: &Path, packages: &[&str]) -> Result<()> {
    quietly(Command::new("python3").args(["-m", "venv"]).arg(prefix))?;
    pip_into(prefix, packages)
}

/// A prefix that holds these packages from PyPI and nothing else.
pub fn pip(name: &str, packages: &[&str]) -> Result<PathBuf> {
    entry(name, &packages.join(", "), |prefix| venv(prefix, packages))
}

/// As [`pip`], for Intel's libraries. A wheel has no links, so each library comes as several copies, which are joined.
pub fn libraries(name: &str, package: &str) -> Result<PathBuf> {
    entry(name, package, |prefix| {
        venv(prefix, &[package])?;
        let mut first_of_size = HashMap::new();
        for file in fs::read_dir(prefix.join("lib"))? {
            let (path, status) = file.and_then(|file| Ok((file.path(), file.metadata()?)))?;
            let first = first_of_size.entry(status.len()).or_insert_with(|| path.clone());
            if status.is_file() && *first != path && fs::read(&first)? == fs::read(&path)? {
                fs::remove_file(&path)?;
                fs::hard_link(first, &path)?;
            }
        }
        Ok(())
    })
}
