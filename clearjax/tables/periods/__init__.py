"""Times that are written as the labels of periods, such as Q1 2019 or a date and its half hour."""
