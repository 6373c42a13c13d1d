//! `urscope explain`. Its text is the manual's page on the rules, which is built into the command.

use crate::patterns::nearest;
use anyhow::{Context, Result};
use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};
use std::{ffi::OsStr, io, io::Write, process::ExitCode};
use ur_analysis::check::plain_name;

const PAGE: &str = include_str!("../docs/rules.md");

/// Say what causes a finding of `check` or a piece of advice of `report`, and how to mend it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  urscope explain\n  urscope explain kernel-race")]
pub struct Explain {
    /// Such as race or round-trip. Without it, all are listed
    #[arg(value_name = "RULE", value_parser = AnyWord, hide_possible_values = true)]
    words: Vec<String>,
}

/// Takes any word, since a name may be typed as several, and gives shells the names to complete.
#[derive(Clone)]
struct AnyWord;

impl TypedValueParser for AnyWord {
    type Value = String;

    fn parse_ref(
        &self,
        command: &clap::Command,
        flag: Option<&clap::Arg>,
        word: &OsStr,
    ) -> clap::error::Result<String> {
        StringValueParser::new().parse_ref(command, flag, word)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(entries().map(|entry| PossibleValue::new(entry.name))))
    }
}

/// What stands under one `###` heading of the page.
pub struct Entry {
    /// The `##` heading above it.
    group: &'static str,
    pub name: &'static str,
    markdown: &'static str,
}

impl Entry {
    /// Each paragraph is one line, which the terminal wraps to its own width.
    fn text(&self) -> String {
        let paragraphs = self.markdown.trim().split("\n\n").map(|lines| lines.replace('\n', " ").replace("**", ""));
        Vec::from_iter(paragraphs).join("\n\n")
    }

    /// The name and the first sentence, as a line of a list.
    pub fn listed(&self) -> String {
        let text = self.text();
        let summary = text.lines().next().and_then(|paragraph| paragraph.split(". ").next()).unwrap_or_default();
        format!("  {:20}  {}\n", self.name, summary.trim_end_matches('.'))
    }
}

/// In the order of the page.
pub fn entries() -> impl Iterator<Item = Entry> {
    let headed = |section: &'static str| section.split_once('\n');
    PAGE.split("\n## ").skip(1).filter_map(headed).flat_map(move |(group, text)| {
        text.split("\n### ").skip(1).filter_map(headed).map(move |(name, markdown)| Entry { group, name, markdown })
    })
}

fn list() -> String {
    let all = Vec::from_iter(entries());
    let groups = all.chunk_by(|left, right| left.group == right.group);
    let groups =
        groups.map(|group| format!("{}\n{}\n", group[0].group, String::from_iter(group.iter().map(Entry::listed))));
    String::from_iter(groups) + "`urscope explain RULE` gives the cause and the mend of one.\n"
}

fn explanation(typed: &str) -> Result<String> {
    let name = plain_name(typed);
    let entry = entries().find(|entry| entry.name == name).with_context(|| {
        let nearest = nearest(&name, entries().map(|entry| entry.name));
        format!("no rule or advice is named {typed:?}{nearest}. `urscope explain` lists all")
    })?;
    Ok(format!("{}\n\n{}\n", entry.name, entry.text()))
}

impl Explain {
    pub fn run(self) -> Result<ExitCode> {
        let text = if self.words.is_empty() { list() } else { explanation(&self.words.join(" "))? };
        io::stdout().write_all(text.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}
