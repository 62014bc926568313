//! The methods that the handles and the settings of all policies have in common.

/// Needs `Settings::check`, `Handle::create` and `Handle::apply`, and an `identity` behind the
/// handle's `Arc`. One that passes on the events of others names the method that gives them all.
macro_rules! handle {
    ($handle:ident, $settings:ident) => {
        impl $handle {
            fn own_events(&self) -> $crate::observe::Events<'_> {
                self.0.identity.events()
            }
        }

        $crate::policies::handle!($handle, $settings, own_events);
    };
    ($handle:ident, $settings:ident, $events:ident) => {
        impl $handle {
            /// The default settings, to be changed and then built.
            pub fn builder() -> $settings {
                $settings::default()
            }

            /// The name that its errors, events and metrics carry.
            pub fn name(&self) -> &str {
                &self.0.identity.name
            }

            /// Its events.
            pub fn events(&self) -> $crate::observe::Events<'_> {
                self.$events()
            }

            /// Takes new settings while it is in use. Its state, its counters and its listeners
            /// carry over, and every clone sees the change.
            ///
            /// # Errors
            ///
            /// Every problem with the settings. Nothing is changed then.
            pub fn reconfigure(
                &self,
                settings: $settings,
            ) -> Result<(), $crate::model::SettingsError> {
                settings.check(self.name(), &self.0.identity.clock)?;
                self.adopt(settings)();
                Ok(())
            }

            pub(crate) fn adopt(&self, settings: $settings) -> $crate::base::AfterUnlock {
                let (after_unlock, this) = (self.apply(settings), self.clone());
                Box::new(move || {
                    let level = $crate::observe::Level::Notable;
                    (this.0.identity).emit(level, || $crate::observe::EventKind::Reconfigured);
                    after_unlock();
                })
            }
        }

        impl $settings {
            /// Builds it on the system clock.
            ///
            /// # Errors
            ///
            /// Every setting that is out of range, or that contradicts another.
            pub fn build(self, name: &str) -> Result<$handle, $crate::model::SettingsError> {
                self.build_with_clock(name, &$crate::time::Clock::system())
            }

            /// Like [`build`](Self::build), with time and randomness from `clock`.
            ///
            /// # Errors
            ///
            /// Every setting that is out of range, or that contradicts another.
            pub fn build_with_clock(
                self,
                name: &str,
                clock: &$crate::time::Clock,
            ) -> Result<$handle, $crate::model::SettingsError> {
                self.check(name, clock)?;
                Ok($handle::create(name, clock, self))
            }
        }

        impl std::fmt::Debug for $handle {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut handle = f.debug_tuple(stringify!($handle));
                handle.field(&self.name()).finish()
            }
        }
    };
}

/// A setter has the plain name, as in any builder, and its getter starts with `get_`. For a policy's
/// settings, `listed` also makes the list that describes them, so that the two cannot differ.
macro_rules! getters {
    (listed $settings:ident, |$this:ident| $values:expr, { $($getter:ident => $setter:ident: $value:ty),* $(,)? }) => {
        $crate::policies::getters!($settings, |$this| $values, { $($getter => $setter: $value),* });

        impl $settings {
            pub(super) fn listed(&self) -> $crate::policies::SettingList {
                $crate::policies::SettingList::default()$(.with(stringify!($setter), self.$getter()))*
            }
        }
    };
    (listed $settings:ident { $($list:tt)* }) => {
        $crate::policies::getters!(listed $settings, |settings| settings, { $($list)* });
    };
    ($settings:ident { $($list:tt)* }) => {
        $crate::policies::getters!($settings, |settings| settings, { $($list)* });
    };
    ($settings:ident, |$this:ident| $values:expr, { $($getter:ident => $setter:ident: $value:ty),* $(,)? }) => {
        /// # Reading settings
        impl $settings {$(
            #[doc = concat!("The value of [`", stringify!($setter), "`](Self::", stringify!($setter), ").")]
            pub fn $getter(&self) -> $value {
                let $this = self;
                Clone::clone(&$values.$setter)
            }
        )*}
    };
}

pub(crate) use {getters, handle};
