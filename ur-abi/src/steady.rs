//! The few functions that the layer calls itself.

/// Functions whose signatures, and places in the adapters' tables, are the same in every release. Those places are
/// written here because releases before 2026.0 ship no `ur_ddi.h`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Steady {
    AdapterGetInfo,
    PlatformGetInfo,
    DeviceGetInfo,
    KernelGetInfo,
}

impl Steady {
    pub const ALL: &[Self] = &[Self::AdapterGetInfo, Self::PlatformGetInfo, Self::DeviceGetInfo, Self::KernelGetInfo];

    /// The getters of its table, newest first, and its position in that table.
    pub fn place(self) -> (&'static [&'static str], usize) {
        const ADAPTER: &[&str] = &["urGetAdapterProcAddrTable", "urGetGlobalProcAddrTable"];
        match self {
            Self::AdapterGetInfo => (ADAPTER, 4),
            Self::PlatformGetInfo => (&["urGetPlatformProcAddrTable"], 1),
            Self::DeviceGetInfo => (&["urGetDeviceProcAddrTable"], 1),
            Self::KernelGetInfo => (&["urGetKernelProcAddrTable"], 1),
        }
    }
}

#[test]
fn places_and_signatures_hold_in_every_release() {
    let schemas: Vec<_> = crate::RELEASES.iter().map(crate::Release::schema).collect();
    for function in Steady::ALL {
        let (name, (getters, index)) = (format!("ur{function:?}"), function.place());
        for schema in &schemas {
            let arity = |schema: &crate::Schema| schema.function(&name).unwrap().params.len();
            assert_eq!(arity(schema), arity(&schemas[0]), "{name} in {}", schema.release);
            if !schema.tables.is_empty() {
                assert_eq!(
                    schema.tables.iter().find(|table| table.getter == getters[0]).unwrap().functions[index],
                    name
                );
            }
        }
    }
}
