BEGIN TRANSACTION;
CREATE TABLE suppliers_approvals (
	"key" INTEGER NOT NULL, 
	supplier INTEGER NOT NULL, 
	fingerprint BIGINT, 
	file TEXT, 
	line INTEGER, 
	day DATE, 
	reference TEXT NOT NULL, 
	decision TEXT NOT NULL, 
	approver TEXT, 
	comment TEXT, 
	currency TEXT, 
	amount BIGINT, 
	PRIMARY KEY ("key"), 
	FOREIGN KEY(supplier) REFERENCES suppliers_suppliers ("key"), 
	UNIQUE (fingerprint)
);
INSERT INTO "suppliers_approvals" VALUES(1,1,NULL,NULL,NULL,'2026-12-31','R-2','approved','local',NULL,'EUR',800000);
CREATE TABLE suppliers_breaches (
	"key" INTEGER NOT NULL, 
	supplier INTEGER NOT NULL, 
	fingerprint BIGINT, 
	file TEXT, 
	line INTEGER, 
	day DATE, 
	contract TEXT, 
	description TEXT, 
	major BOOLEAN, 
	PRIMARY KEY ("key"), 
	FOREIGN KEY(supplier) REFERENCES suppliers_suppliers ("key"), 
	UNIQUE (fingerprint)
);
CREATE TABLE suppliers_contracts (
	"key" INTEGER NOT NULL, 
	supplier INTEGER NOT NULL, 
	fingerprint BIGINT, 
	file TEXT, 
	line INTEGER, 
	day DATE, 
	number TEXT NOT NULL, 
	folded_number TEXT NOT NULL, 
	title TEXT, 
	terms TEXT, 
	currency TEXT, 
	starts DATE, 
	ends DATE, 
	amount BIGINT, 
	breach_count BIGINT, 
	PRIMARY KEY ("key"), 
	FOREIGN KEY(supplier) REFERENCES suppliers_suppliers ("key"), 
	UNIQUE (fingerprint)
);
CREATE TABLE suppliers_coverage (
	tenant TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	last_day DATE, 
	PRIMARY KEY (tenant, kind)
);
INSERT INTO "suppliers_coverage" VALUES('','invoices','2025-05-02');
CREATE TABLE suppliers_deliveries (
	"key" INTEGER NOT NULL, 
	supplier INTEGER NOT NULL, 
	fingerprint BIGINT, 
	file TEXT, 
	line INTEGER, 
	day DATE, 
	reference TEXT, 
	currency TEXT, 
	due DATE, 
	delivered DATE, 
	amount BIGINT, 
	PRIMARY KEY ("key"), 
	FOREIGN KEY(supplier) REFERENCES suppliers_suppliers ("key"), 
	UNIQUE (fingerprint)
);
CREATE TABLE suppliers_delivery_days (
	supplier INTEGER NOT NULL, 
	lines INTEGER NOT NULL, 
	judged INTEGER NOT NULL, 
	late INTEGER NOT NULL, 
	pending INTEGER NOT NULL, 
	day DATE NOT NULL, 
	currency TEXT, 
	amount BIGINT
);
CREATE TABLE suppliers_invoices (
	"key" INTEGER NOT NULL, 
	supplier INTEGER NOT NULL, 
	fingerprint BIGINT, 
	file TEXT, 
	line INTEGER, 
	day DATE, 
	number TEXT, 
	contract TEXT, 
	currency TEXT, 
	issued DATE, 
	due DATE, 
	paid DATE, 
	amount BIGINT NOT NULL, 
	tracked BOOLEAN NOT NULL, 
	PRIMARY KEY ("key"), 
	FOREIGN KEY(supplier) REFERENCES suppliers_suppliers ("key"), 
	UNIQUE (fingerprint)
);
INSERT INTO "suppliers_invoices" VALUES(1,1,-1774325458766565086,'invoices.csv',2,'2025-03-14','R-1',NULL,'EUR','2025-03-14','2025-04-14','2025-04-10',12005000,1);
INSERT INTO "suppliers_invoices" VALUES(2,1,-8194569931167601700,'invoices.csv',3,'2025-05-02','R-2',NULL,'EUR','2025-05-02','2025-06-02',NULL,800000,1);
CREATE TABLE suppliers_qualifications (
	"key" INTEGER NOT NULL, 
	supplier INTEGER NOT NULL, 
	fingerprint BIGINT, 
	file TEXT, 
	line INTEGER, 
	day DATE, 
	name TEXT NOT NULL, 
	number TEXT, 
	issued DATE, 
	expires DATE, 
	withdrawn BOOLEAN, 
	tracked BOOLEAN NOT NULL, 
	PRIMARY KEY ("key"), 
	FOREIGN KEY(supplier) REFERENCES suppliers_suppliers ("key"), 
	UNIQUE (fingerprint)
);
CREATE TABLE suppliers_requests (
	id TEXT NOT NULL, 
	supplier INTEGER NOT NULL, 
	caller TEXT NOT NULL, 
	fingerprint TEXT NOT NULL, 
	receipt TEXT NOT NULL, 
	made DATETIME NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(supplier) REFERENCES suppliers_suppliers ("key")
);
INSERT INTO "suppliers_requests" VALUES('36f284c8-ef85-4f1a-ade4-d3a101407f63',1,'local','804e5e7ee91128908dd00e378b5f1b914e89064a77f72c48bc24c38d778fc382','{"supplier_id":"S-1","reference":"R-2","decision":"approved","approver":"local","decided":"2026-12-31","amount":"80.00","currency":"EUR","comment":null}','2026-12-31 14:53:58.265202');
CREATE TABLE suppliers_suppliers (
	"key" INTEGER NOT NULL, 
	folded_id TEXT NOT NULL, 
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	name TEXT NOT NULL, 
	status TEXT NOT NULL, 
	coded BOOLEAN NOT NULL, 
	alias TEXT, 
	country TEXT, 
	category TEXT, 
	bank_account TEXT, 
	status_reason TEXT, 
	status_by TEXT, 
	PRIMARY KEY ("key"), 
	UNIQUE (folded_id)
);
INSERT INTO "suppliers_suppliers" VALUES(1,'s-1','S-1','','Orrin Valves','active',1,'奥林阀门',NULL,NULL,NULL,NULL,NULL);
CREATE TABLE suppliers_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT suppliers_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "suppliers_version" VALUES('0002');
CREATE TABLE suppliers_watchlist_entries (
	list TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	kind TEXT, 
	aliases JSON NOT NULL, 
	details TEXT NOT NULL, 
	PRIMARY KEY (list, position), 
	FOREIGN KEY(list) REFERENCES suppliers_watchlists (folded)
);
INSERT INTO "suppliers_watchlist_entries" VALUES('watchlist',0,'Vantorre Trading LLC','company','[]','');
CREATE TABLE suppliers_watchlists (
	folded TEXT NOT NULL, 
	name TEXT NOT NULL, 
	edition DATE NOT NULL, 
	published BOOLEAN NOT NULL, 
	digest TEXT NOT NULL, 
	PRIMARY KEY (folded)
);
INSERT INTO "suppliers_watchlists" VALUES('watchlist','watchlist','2026-12-31',0,'75e39d6b0bf6fb4f3ae69fd991611a0122893c16341b7819ca56b657efce1f7e');
CREATE INDEX suppliers_qualifications_by_supplier ON suppliers_qualifications (supplier, day);
CREATE INDEX suppliers_deliveries_by_supplier ON suppliers_deliveries (supplier, day);
CREATE INDEX suppliers_invoices_by_supplier ON suppliers_invoices (supplier, day);
CREATE INDEX suppliers_contracts_by_supplier ON suppliers_contracts (supplier, day);
CREATE INDEX suppliers_contracts_by_number ON suppliers_contracts (folded_number);
CREATE INDEX suppliers_breaches_by_supplier ON suppliers_breaches (supplier, day);
CREATE INDEX suppliers_approvals_by_supplier ON suppliers_approvals (supplier, day);
CREATE INDEX suppliers_days_by_supplier ON suppliers_delivery_days (supplier, day);
COMMIT;
