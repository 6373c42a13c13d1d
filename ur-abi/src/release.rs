//! The releases that this build knows.

use crate::Schema;

/// A release that this build knows.
#[derive(Debug)]
pub struct Release {
    /// Such as `2026.2`.
    pub name: &'static str,
    pub json: &'static str,
    /// In the schema's order.
    pub functions: &'static [&'static str],
}

/// Oldest first.
pub static RELEASES: &[Release] = include!(concat!(env!("OUT_DIR"), "/releases.rs"));

impl Release {
    pub fn schema(&self) -> Schema {
        Schema::parse(self.json).expect("built-in schemas are tested")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Space;

    #[test]
    fn every_function_of_every_release_is_classified() {
        for schema in RELEASES.iter().map(Release::schema) {
            let missing: Vec<_> = schema
                .functions
                .iter()
                .filter(|function| !function.effects.classified)
                .map(|function| &function.name)
                .collect();
            assert!(missing.is_empty(), "ur-abi/effects.toml lacks these of {}: {missing:?}", schema.release);
        }
    }

    #[test]
    fn effects_cover_every_queue_event_and_reference() {
        for function in RELEASES.iter().flat_map(|release| release.schema().functions) {
            let (name, effects) = (&function.name, &function.effects);
            let is_named =
                |among: [&Option<crate::Ref>; 3], wanted: &str| among.into_iter().flatten().any(|of| of.name == wanted);
            for (param, kind) in function.returned_handles() {
                let is_node = kind.name == "command_buffer_command";
                assert!(
                    is_node || is_named([&effects.creates, &effects.finds, &effects.signals], &param.name),
                    "{name}"
                );
            }
            if function.handle("queue").is_some() && function.param("phEvent").is_some() {
                assert!(effects.submits.is_some() && effects.queue.is_some() && effects.signals.is_some(), "{name}");
                assert_eq!(effects.after.is_some(), function.param("phEventWaitList").is_some(), "{name}");
            }
            assert_eq!(effects.retains.is_some(), name.contains("Retain"), "{name}");
            let ends = effects.releases.is_some() || effects.frees.is_some();
            assert!(ends || !(name.contains("Release") || name.contains("Free")), "{name}");
        }
    }

    #[test]
    fn a_name_does_not_decide_what_is_released() {
        let schema = RELEASES.last().unwrap().schema();
        let effects = |name| &schema.function(name).unwrap().effects;
        let unimport = effects("urUSMReleaseExp");
        assert!(unimport.releases.is_none() && unimport.space == Some(Space::Borrowed));
        assert_eq!(effects("urIPCClosePhysMemHandleExp").releases.as_ref().unwrap().name, "hPhysMem");
    }

    #[test]
    fn every_answer_is_cut_to_the_size_that_was_returned() {
        for function in RELEASES.iter().flat_map(|release| release.schema().functions) {
            assert!(function.question().is_none_or(|question| question.written.is_some()), "{}", function.name);
        }
    }
}
