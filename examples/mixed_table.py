"""From a CSV file of made-up loans, with text, dates and empty cells, to a report."""

import io

import pandas as pd

import cknn
from cknn.metrics import classification_report

FILE = io.StringIO("""\
status,income,home,job,employed since,debt
paid,5200,own,permanent,2009-03-01,0
late,1300,rent,temporary,2023-06-01,4200
paid,4100,own,permanent,2014-09-15,
late,,rent,freelance,2022-11-01,3900
paid,3800,rent,permanent,2012-01-09,500
late,1700,parents,temporary,,2500
paid,,own,freelance,2006-05-02,800
late,2100,,temporary,2024-02-12,5100
paid,6100,own,,2011-08-22,1200
late,1500,rent,,2021-04-06,
paid,4500,,permanent,2016-10-03,0
late,2400,rent,freelance,2023-01-16,4700
paid,4900,own,permanent,,300
late,1100,parents,temporary,2024-05-13,
paid,,houseboat,permanent,2010-07-19,0
late,1900,rent,,2022-08-01,3600
""")

X = pd.read_csv(FILE, parse_dates=["employed since"])
y = X.pop("status")

model = cknn.KNeighborsClassifier(3, metric="gower").fit(X[:12], y[:12])
print(classification_report(y[12:], model.predict(X[12:])))
