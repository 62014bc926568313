//! How a policy's keys are described. Reading, showing, the schema and the reference follow from it.

use std::time::Duration;

use seawall::{
    ErrorKind, InvalidSetting, PipelineSettings, Registry, RegistrySettings, StageSource,
};

use crate::diagnostic::Diagnostics;
use crate::keys::{Block, Convert, Field, Rule, Setting, SettingValue, Type};
use crate::kinds::Kinds;
use crate::source::Place;

/// One key of our own format, and its link to the settings `S`.
pub(crate) struct Key<S> {
    pub field: Field,
    /// The setter that the core names when it finds the value bad.
    setter: &'static str,
    read: Option<fn(S, &SettingValue, &Kinds) -> S>,
    /// Gives `None` while the key plays no part.
    show: fn(&S) -> Option<SettingValue>,
    /// No message quotes its value.
    is_secret: bool,
}

impl<S> Key<S> {
    /// A key that the table's `combine` reads together with others, or that is not the policy's own.
    pub const fn new(name: &'static str, kind: Type) -> Self {
        Self {
            field: Field::new(name, kind),
            setter: "",
            read: None,
            show: |_| None,
            is_secret: false,
        }
    }

    pub const fn doc(mut self, doc: &'static str) -> Self {
        self.field.doc = doc;
        self
    }

    pub const fn setter(self, setter: &'static str) -> Self {
        Self { setter, ..self }
    }

    pub const fn read(self, read: fn(S, &SettingValue, &Kinds) -> S) -> Self {
        Self {
            read: Some(read),
            ..self
        }
    }

    pub const fn show(self, show: fn(&S) -> Option<SettingValue>) -> Self {
        Self { show, ..self }
    }

    pub const fn secret(self) -> Self {
        Self {
            is_secret: true,
            ..self
        }
    }

    pub const fn aliases(mut self, aliases: &'static [&'static str]) -> Self {
        self.field.aliases = aliases;
        self
    }

    pub const fn none_word(mut self, none_word: &'static str) -> Self {
        self.field.none_word = Some(none_word);
        self
    }

    pub const fn rule(mut self, rule: Rule) -> Self {
        self.field.rule = Some(rule);
        self
    }

    pub const fn conflicts(mut self, conflicts: &'static [&'static str]) -> Self {
        self.field.conflicts = conflicts;
        self
    }
}

/// A key that is one setter and one getter.
macro_rules! property {
    ($name:literal, $kind:expr, $setter:ident, $getter:ident) => {
        Key::new($name, $kind)
            .setter(stringify!($setter))
            .read(|settings, value, _| {
                let value = $crate::tables::table::or_current(value, settings.$getter());
                settings.$setter(value)
            })
            .show(|settings| $crate::tables::table::shown(settings.$getter()))
    };
}

/// A key that lists kinds of error.
macro_rules! kinds {
    ($name:literal, $adder:ident, $getter:ident) => {
        Key::new($name, $crate::keys::Type::Kinds)
            .setter(stringify!($adder))
            .read(|settings, names, kinds| {
                let names = names.items().iter().filter_map(|name| name.text());
                let kinds = kinds.resolve(names).into_iter();
                kinds.fold(settings, |settings, kind| settings.$adder(kind))
            })
            .show(|settings| $crate::tables::table::names_of(&settings.$getter()))
    };
}

pub(super) use {kinds, property};

pub(crate) fn or_current<T: Convert>(value: &SettingValue, current: T) -> T {
    T::from_value(value).unwrap_or(current)
}

/// Other formats allow a duration of zero where the core does not, so this is used in its place.
const ONE_NANOSECOND: Duration = Duration::from_nanos(1);

pub(super) fn zero_as_nanosecond(value: &SettingValue) -> Duration {
    or_current(value, ONE_NANOSECOND).max(ONE_NANOSECOND)
}

pub(super) fn nanosecond_as_zero(duration: Duration) -> Duration {
    if duration == ONE_NANOSECOND {
        Duration::ZERO
    } else {
        duration
    }
}

pub(crate) fn shown(value: impl Convert) -> Option<SettingValue> {
    Some(value.into_value())
}

pub(crate) fn names_of(kinds: &[ErrorKind]) -> Option<SettingValue> {
    let mut names = Vec::new();
    for name in kinds.iter().map(ErrorKind::name) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    shown(names)
}

/// All the keys of the settings `S`.
pub(crate) struct Table<S: 'static> {
    /// The keys are in groups, as policies have some groups in common.
    pub keys: &'static [&'static [Key<S>]],
    /// Applies the keys that have a meaning only together, after the others.
    pub combine: fn(S, &Block, &mut Diagnostics) -> S,
}

impl<S> Table<S> {
    pub const fn of(keys: &'static [&'static [Key<S>]]) -> Self {
        Self {
            keys,
            combine: |settings, _, _| settings,
        }
    }

    fn keys(&self) -> impl Iterator<Item = &'static Key<S>> + use<S> {
        self.keys.iter().copied().flatten()
    }

    pub fn fields(&self) -> Vec<Field> {
        self.keys().map(|key| key.field).collect()
    }

    pub fn apply(
        &self,
        mut settings: S,
        block: &Block,
        kinds: &Kinds,
        diagnostics: &mut Diagnostics,
    ) -> S {
        for key in self.keys() {
            if let (Some(read), Some(binding)) = (key.read, block.binding(key.field.name)) {
                settings = read(settings, &binding.value, kinds);
            }
        }
        (self.combine)(settings, block, diagnostics)
    }

    /// The effective settings, with those keys of `block` that the settings do not hold.
    pub fn show(&self, settings: &S, block: &Block) -> Vec<Setting> {
        let setting = |key: &Key<S>| {
            let value = (key.show)(settings).or_else(|| block.get(key.field.name))?;
            Some(Setting::new(&key.field, value))
        };
        self.keys().filter_map(setting).collect()
    }

    fn report(
        &self,
        problem: &InvalidSetting,
        block: &Block,
        place: &Place,
        diagnostics: &mut Diagnostics,
    ) {
        let keys_of = |setter| self.keys().filter(move |key| key.setter == setter);
        let name = |key: &Key<S>| key.field.name_at(block.place(key.field.name));
        let mut allowed = problem.allowed().to_owned();
        for key in self.keys().filter(|key| !key.setter.is_empty()) {
            allowed = allowed.replace(&format!("`{}`", key.setter), &format!("`{}`", name(key)));
        }
        let written = keys_of(problem.setting()).find(|key| block.place(key.field.name).is_some());
        let binding = written.and_then(|key| block.binding(key.field.name));
        let key = written.or_else(|| keys_of(problem.setting()).next());
        let key = key.map_or(problem.setting(), name);
        let quoted = binding.filter(|_| written.is_some_and(|it| !it.is_secret));
        let value = quoted.map_or(problem.value().to_owned(), |it| it.value.to_string());
        let message = format_args!("`{key}` is {value}, but must be {allowed}");
        diagnostics.error(binding.map_or(Some(place), |it| it.place.as_ref()), message);
    }
}

impl<S: Default> Table<S> {
    pub fn defaults(&self) -> Vec<Setting> {
        self.show(&S::default(), &Block::default())
    }
}

/// A [`Table`] of a policy that can be a stage.
pub(crate) struct PolicyTable<S: 'static> {
    pub name: &'static str,
    pub table: &'static Table<S>,
    pub into_source: fn(S) -> StageSource,
    pub from_source: fn(&StageSource) -> Option<&S>,
}

/// A [`PolicyTable`] with the type of its settings erased.
pub(crate) trait AnyPolicyTable: Sync {
    fn name(&self) -> &'static str;
    fn fields(&self) -> Vec<Field>;
    #[cfg(test)]
    fn default_source(&self) -> StageSource;
    /// The setters that its keys name.
    #[cfg(test)]
    fn setters(&self) -> Vec<(&'static str, Field)>;
    /// The effective settings of a block with no keys.
    fn defaults(&self) -> Vec<Setting>;
    /// As [`Table::show`], if the settings are of this kind.
    fn show(&self, source: &StageSource, block: &Block) -> Option<Vec<Setting>>;
    /// Applies `block` to `base`, or to the defaults, and has `checker` validate the result. Each
    /// problem is reported at the key that caused it, or else at `place`.
    fn build(
        &self,
        base: Option<&StageSource>,
        block: &Block,
        place: &Place,
        checker: &Registry,
        kinds: &Kinds,
        diagnostics: &mut Diagnostics,
    ) -> StageSource;
}

impl<S: Clone + Default> AnyPolicyTable for PolicyTable<S> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn fields(&self) -> Vec<Field> {
        self.table.fields()
    }

    #[cfg(test)]
    fn default_source(&self) -> StageSource {
        (self.into_source)(S::default())
    }

    #[cfg(test)]
    fn setters(&self) -> Vec<(&'static str, Field)> {
        self.table.setters()
    }

    fn defaults(&self) -> Vec<Setting> {
        self.table.defaults()
    }

    fn show(&self, source: &StageSource, block: &Block) -> Option<Vec<Setting>> {
        Some(self.table.show((self.from_source)(source)?, block))
    }

    fn build(
        &self,
        base: Option<&StageSource>,
        block: &Block,
        place: &Place,
        checker: &Registry,
        kinds: &Kinds,
        diagnostics: &mut Diagnostics,
    ) -> StageSource {
        let base = base.and_then(self.from_source);
        let base = base.cloned().unwrap_or_default();
        let source = (self.into_source)(self.table.apply(base, block, kinds, diagnostics));
        // A registry checks its defaults without building them.
        let settings =
            RegistrySettings::default().defaults(PipelineSettings::default().stage(source.clone()));
        if let Err(error) = checker.reconfigure(settings) {
            for problem in error.problems() {
                self.table.report(problem, block, place, diagnostics);
            }
        }
        source
    }
}

#[cfg(test)]
mod tests {
    use super::{Field, Table};
    use crate::tables::{ALL, cache, keyed};

    impl<S> Table<S> {
        pub(super) fn setters(&self) -> Vec<(&'static str, Field)> {
            let keys = self.keys().filter(|key| !key.setter.is_empty());
            keys.map(|key| (key.setter, key.field)).collect()
        }
    }

    #[test]
    fn the_name_of_a_builders_method_is_a_key() {
        /// Each takes several keys. The reference page lists them.
        const COMBINED: [&str; 3] = ["window", "backoff", "open_backoff"];
        let of_policies = ALL.iter().flat_map(|table| table.setters());
        for (setter, field) in of_policies
            .chain(cache::TABLE.setters())
            .chain(keyed::TABLE.setters())
        {
            let mut names = field.names().map(|name| name.trim_start_matches("budget."));
            assert!(
                COMBINED.contains(&setter) || names.any(|name| name.replace('-', "_") == setter),
                "{setter}"
            );
        }
    }

    #[test]
    fn every_setting_that_a_file_can_make_is_in_its_policys_description() {
        for table in ALL {
            let described = table.default_source().describe().settings();
            for (setter, field) in table.setters() {
                let name = if field.name.starts_with("budget.") {
                    "budget"
                } else {
                    setter
                };
                assert!(described.iter().any(|(it, _)| *it == name), "{setter}");
            }
        }
    }
}
