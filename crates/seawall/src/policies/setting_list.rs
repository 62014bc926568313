//! A policy's settings as text.

use std::sync::Arc;
use std::time::Duration;

use super::fleet::Store;
use super::{Backoff, BudgetSource, Window};
use crate::model::{BreakerState, Endpoint, ErrorKind, HalfOpenExpiry};

/// Each setting by the name of its setter, with its value unless it is not in use.
#[derive(Default)]
pub(crate) struct SettingList(pub Vec<(&'static str, Option<String>)>);

impl SettingList {
    /// Adds a setting, or replaces its value.
    pub fn with(mut self, name: &'static str, value: impl Show) -> Self {
        let is_percentage = name.ends_with("_rate");
        let value = value
            .show()
            .map(|it| if is_percentage { it + "%" } else { it });
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, old)) => *old = value,
            None => self.0.push((name, value)),
        }
        self
    }
}

/// The type of a setting.
pub(crate) trait Show {
    fn show(&self) -> Option<String>;
}

macro_rules! show {
    ($($($type:ty),* => |$it:ident| $text:expr;)*) => {$($(
        impl Show for $type {
            fn show(&self) -> Option<String> {
                let $it = self;
                Option::from($text)
            }
        }
    )*)*};
}

show! {
    u32, u64, usize, f64, bool, &str, BreakerState, Backoff => |it| it.to_string();
    Duration => |it| format!("{it:?}");
    (u32, u32) => |it| format!("{} of {}", it.0, it.1);
    Arc<[Endpoint]> => |it| it.len().to_string();
    Store => |_it| "true".to_owned();
    Vec<ErrorKind> => |it| (!it.is_empty()).then(|| Vec::from_iter(it.iter().map(ErrorKind::name)).join(", "));
    Window => |it| match it {
        Window::Calls(calls) => format!("{calls} calls"),
        Window::Time(span) => format!("{span:?}"),
    };
    HalfOpenExpiry => |it| match it {
        HalfOpenExpiry::Reopen => "reopen",
        HalfOpenExpiry::Close => "close",
        HalfOpenExpiry::ByResults => "by results",
    }.to_owned();
    BudgetSource => |it| {
        let budget = match it {
            BudgetSource::Own(settings) => settings.clone(),
            BudgetSource::Shared(budget) => budget.settings(),
        };
        format!("{} + {}% of calls in {:?}", budget.get_minimum(), budget.get_percent(), budget.get_window())
    };
}

impl<T: Show> Show for Option<T> {
    fn show(&self) -> Option<String> {
        self.as_ref()?.show()
    }
}
