//! Keeps what a back end has made of a tensor of weights, for as long as any graph has that tensor.
//!
//! Mutants share most of their weights with the model, so loading one costs only what it changes.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

/// `Form` tells apart the values that are made of one tensor.
pub struct WeightCache<Form, Value> {
    /// By the tensor's address.
    entries: Mutex<HashMap<(usize, Form), Entry<Value>>>,
}

struct Entry<Value> {
    /// It keeps the address from being used again.
    weights: Weak<[f32]>,
    value: Arc<OnceLock<Value>>,
}

impl<Form, Value> Default for WeightCache<Form, Value> {
    fn default() -> Self {
        Self {
            entries: Mutex::default(),
        }
    }
}

impl<Form: Eq + Hash, Value: Clone> WeightCache<Form, Value> {
    /// Other threads that want the same value wait for `make`, so it must not wait for them.
    pub fn get_or(&self, weights: &Arc<[f32]>, form: Form, make: impl FnOnce() -> Value) -> Value {
        let key = (weights.as_ptr().addr(), form);
        let new_entry = || Entry {
            weights: Arc::downgrade(weights),
            value: Arc::default(),
        };
        let value = self
            .lock()
            .entry(key)
            .or_insert_with(new_entry)
            .value
            .clone();
        value.get_or_init(make).clone()
    }

    /// Frees the values of the tensors that no graph has any more, and says whether there were any.
    pub fn forget_unused(&self) -> bool {
        let mut entries = self.lock();
        let before = entries.len();
        entries.retain(|_, entry| entry.weights.strong_count() > 0);
        entries.len() < before
    }

    pub fn clear(&self) {
        self.lock().clear();
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<(usize, Form), Entry<Value>>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_made_once_for_each_form_and_lives_as_long_as_its_weights() {
        let cache = WeightCache::default();
        let weights: Arc<[f32]> = Arc::new([1.0]);
        let value = cache.get_or(&weights, 'a', || Arc::new(1));
        cache.forget_unused();
        assert_eq!(*cache.get_or(&weights, 'a', || Arc::new(2)), 1);
        assert_eq!(*cache.get_or(&weights, 'b', || Arc::new(3)), 3);
        drop(weights);
        cache.forget_unused();
        assert_eq!(Arc::strong_count(&value), 1);
    }
}
