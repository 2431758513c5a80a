"""Tell which package of Python's standard library a docstring comes from, by its words."""

import importlib
import inspect
import pkgutil

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from cknn import KNeighborsClassifier  # was sklearn.neighbors
from cknn.metrics import classification_report  # was sklearn.metrics


def docstrings(package):
    for found in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
        for member in vars(importlib.import_module(found.name)).values():
            if inspect.isclass(member) and member.__module__ == found.name:
                yield from (each.__doc__ for each in vars(member).values() if inspect.isfunction(each))


labelled = {
    text: package
    for package in ("email", "http", "logging", "urllib")
    for text in docstrings(package)
    if text
}
train_texts, test_texts, train_labels, test_labels = train_test_split(
    list(labelled), list(labelled.values()), random_state=0
)

model = make_pipeline(TfidfVectorizer(), KNeighborsClassifier(metric="cosine", weights="distance"))
model.fit(train_texts, train_labels)
print(classification_report(test_labels, model.predict(test_texts), zero_division=0))
