//! The few functions that the layer calls itself.

use crate::Schema;

/// Functions whose signatures are the same in every release.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Steady {
    AdapterGetInfo,
    PlatformGetInfo,
    DeviceGetInfo,
    DeviceGetGlobalTimestamps,
    KernelGetInfo,
    USMGetMemAllocInfo,
    EnqueueEventsWait,
    EventGetInfo,
    EventGetProfilingInfo,
    EventRetain,
    EventRelease,
    AdapterGetLastError,
    ProgramGetBuildInfo,
}

/// Where releases before 2026.0, which ship no `ur_ddi.h`, keep them: the table and the position in it.
const OLD_PLACES: [(Steady, &str, usize); 13] = [
    (Steady::AdapterGetInfo, "Adapter", 4),
    (Steady::PlatformGetInfo, "Platform", 1),
    (Steady::DeviceGetInfo, "Device", 1),
    (Steady::DeviceGetGlobalTimestamps, "Device", 8),
    (Steady::KernelGetInfo, "Kernel", 1),
    (Steady::USMGetMemAllocInfo, "USM", 4),
    (Steady::EnqueueEventsWait, "Enqueue", 1),
    (Steady::EventGetInfo, "Event", 0),
    (Steady::EventGetProfilingInfo, "Event", 1),
    (Steady::EventRetain, "Event", 3),
    (Steady::EventRelease, "Event", 4),
    (Steady::AdapterGetLastError, "Adapter", 3),
    (Steady::ProgramGetBuildInfo, "Program", 10),
];

impl Steady {
    pub const COUNT: usize = OLD_PLACES.len();

    pub fn name(self) -> String {
        format!("ur{self:?}")
    }

    /// The getter of its table, and its position there.
    pub fn place(self, schema: &Schema) -> Option<(String, usize)> {
        if schema.tables.is_empty() {
            let (_, table, position) = OLD_PLACES[self as usize];
            let table = if table == "Adapter" && schema.release.as_str() < "2025.3" { "Global" } else { table };
            return Some((format!("urGet{table}ProcAddrTable"), position));
        }
        let name = self.name();
        schema
            .tables
            .iter()
            .find_map(|table| Some((table.getter.clone(), table.functions.iter().position(|it| *it == name)?)))
    }
}

#[test]
fn signatures_hold_in_every_release_and_old_places_in_2026_0() {
    let schemas: Vec<_> = crate::RELEASES.iter().map(crate::Release::schema).collect();
    let named = |release| schemas.iter().find(|schema| schema.release == release).unwrap();
    for (function, ..) in OLD_PLACES {
        let arity = |schema: &Schema| schema.function(&function.name()).unwrap().params.len();
        assert!(schemas.iter().all(|schema| arity(schema) == arity(&schemas[0])), "{function:?}");
        assert_eq!(function.place(named("2025.3")), function.place(named("2026.0")));
    }
}
