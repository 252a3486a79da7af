# Where a risk becomes medium or high. These are the defaults.
expiring_days: 60                       # medium: a qualification expires within this many days
late_percent: {medium: 10, high: 25}    # of the deliveries that were due
match_score: 0.95                       # high from this score on a watchlist; medium below it
overdue_days: {medium: 1, high: 60}     # of the oldest unpaid invoice
breaches: {medium: 1, high: 3}          # one major breach is always high
spend_percent: {medium: 50, high: 100}  # against a year before; a fall is medium at most
final_invoice_days: 30                  # an invoice may follow a contract's end by this many days
