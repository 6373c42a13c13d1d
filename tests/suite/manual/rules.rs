//! `urscope explain`, and docs/rules.md, which it prints.

use crate::support::*;
use ur_analysis::{advice::AdviceKind, check::Rule};

/// Of all rules and kinds of advice, sorted.
fn all_names() -> Vec<&'static str> {
    let mut names = Vec::from_iter(Rule::ALL.iter().map(|rule| rule.name()));
    names.extend(AdviceKind::ALL.iter().map(|kind| kind.name()));
    names.sort();
    names.dedup();
    names
}

#[test]
fn each_rule_and_advice_has_one_entry_with_a_cause_and_a_mend() {
    let lab = Lab::latest();
    let list = lab.urscope("explain").ok().out;
    let mut listed = Vec::from_iter(list.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()));
    listed.sort();
    assert_eq!(listed, all_names());
    for name in listed {
        let text = lab.urscope(&format!("explain {name}")).ok().out;
        let [title, cause, mend] = Vec::from_iter(text.split("\n\n"))[..] else { panic!("{text}") };
        assert!(title == name && cause.ends_with('.') && mend.starts_with("Mend: "), "{text}");
        assert!(!text.contains("]("), "a terminal cannot follow the link in: {text}");
    }
}

#[test]
fn a_rule_is_found_as_people_type_it() {
    let lab = Lab::latest();
    let explain = |words: &[&str]| lab.urscope("explain").args(words).ran();
    let wanted = explain(&["kernel-race"]).out;
    assert_has(&wanted, "Two work-items");
    for words in [&["KERNEL_RACE"][..], &["Kernel", "race"], &[" kernel race "], &["error[kernel-race]:"]] {
        assert_eq!(explain(words).out, wanted, "{words:?}");
    }
    let refused = lab.urscope("explain round-tirp").exits(2);
    assert_has(&refused.err, "no rule or advice is named \"round-tirp\". The nearest names are round-trip,");
    assert_eq!(refused.out, "");
}

#[test]
fn shells_complete_the_rules() {
    let script = Lab::latest().urscope("completions bash").ok().out;
    all_names().into_iter().for_each(|name| assert_has(&script, &format!(" {name}")));
}
