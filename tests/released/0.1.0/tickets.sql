CREATE VIRTUAL TABLE tickets_index USING fts5(key, title, labels, description, comments, tokenize="ascii tokenchars '-._'");
BEGIN TRANSACTION;
CREATE TABLE tickets_changes (
	serial INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	id INTEGER NOT NULL, 
	UNIQUE (id)
);
INSERT INTO "tickets_changes" VALUES(2,2);
INSERT INTO "tickets_changes" VALUES(3,3);
INSERT INTO "tickets_changes" VALUES(4,1);
CREATE TABLE tickets_comments (
	id INTEGER NOT NULL, 
	ticket_id INTEGER NOT NULL, 
	author TEXT, 
	created DATETIME, 
	body TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(ticket_id) REFERENCES tickets_tickets (id)
);
INSERT INTO "tickets_comments" VALUES(1,1,NULL,'2025-03-03 09:00:00.000000','Renewed it.');
INSERT INTO "tickets_comments" VALUES(2,1,'local','2026-12-31 14:53:54.000000','It expires again in 2027.');
CREATE TABLE tickets_counters (
	prefix TEXT NOT NULL, 
	last BIGINT NOT NULL, 
	PRIMARY KEY (prefix)
);
INSERT INTO "tickets_counters" VALUES('help',3);
INSERT OR REPLACE INTO "tickets_index_config" VALUES('version',4);
INSERT OR REPLACE INTO "tickets_index_content" VALUES(1,'help-1 help 1','the vpn certif expir','','','renew it it expir again in 2027');
INSERT OR REPLACE INTO "tickets_index_content" VALUES(2,'help-2 help 2','三 楼 打 印 机 卡 纸 三楼 楼打 打印 印机 机卡 卡纸','','','');
INSERT OR REPLACE INTO "tickets_index_content" VALUES(3,'help-3 help 3','a new laptop for the front offic','','','');
INSERT OR REPLACE INTO "tickets_index_data" VALUES(1,X'030918000007');
INSERT OR REPLACE INTO "tickets_index_data" VALUES(10,X'000000000103030003010101020101030101');
INSERT OR REPLACE INTO "tickets_index_data" VALUES(137438953473,X'000000E902303101020401013202020401066365727469660106010104010565787069720106010105010468656C7001020301020305022D31010202060132020202010269740106010403010572656E6577010601040201037468650106010102010376706E01060101030103E4B88902060101020403E6A5BC02060101090103E58DA102060101070403E7BAB8020601010E0301B002060101050403E69CBA020601010C0103E6899302060101040403E58DB0020601010B02029CBA02060101060403E58DA1020601010D0202A5BC02060101030403E68993020601010A0103E7BAB802060101080406060D0C0C0706090C0A0A0A0A0A0A080A0A0A090A090A');
INSERT OR REPLACE INTO "tickets_index_data" VALUES(274877906945,X'0000006402303303020401016103060101020103666F7203060101050204726F6E740306010107010468656C7003020305022D3303020201066C6170746F70030601010401036E6577030601010301056F666669630306010108010374686503060101060406080A0B09070D0A0C');
INSERT OR REPLACE INTO "tickets_index_data" VALUES(412316860417,X'0000007F02303101030401043230323701060104080105616761696E01060104060106636572746966010701010401056578706972010D010105010405010468656C7001030305022D310103020102696E0106010407020174010901040303010572656E6577010701040201037468650107010102010376706E010701010304060B0C0D0F090709090C0A');
INSERT OR REPLACE INTO "tickets_index_docsize" VALUES(1,X'0304000007');
INSERT OR REPLACE INTO "tickets_index_docsize" VALUES(2,X'030D000000');
INSERT OR REPLACE INTO "tickets_index_docsize" VALUES(3,X'0307000000');
INSERT OR REPLACE INTO "tickets_index_idx" VALUES(1,X'',2);
INSERT OR REPLACE INTO "tickets_index_idx" VALUES(2,X'',2);
INSERT OR REPLACE INTO "tickets_index_idx" VALUES(3,X'',2);
CREATE TABLE tickets_projects (
	folded TEXT NOT NULL, 
	name TEXT NOT NULL, 
	PRIMARY KEY (folded)
);
INSERT INTO "tickets_projects" VALUES('help','HELP');
CREATE TABLE tickets_requests (
	id TEXT NOT NULL, 
	ticket_id INTEGER NOT NULL, 
	fingerprint TEXT NOT NULL, 
	receipt TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(ticket_id) REFERENCES tickets_tickets (id)
);
INSERT INTO "tickets_requests" VALUES('fca427bb-5b3b-445e-8646-68b9345f9dd8',3,'141f9c6e3749b41086dad772cde18fe2744d1351c1f39ad39d081cc786cfd25d','{"key":"HELP-3","status":"open","version":1}');
INSERT INTO "tickets_requests" VALUES('ed106789-66db-43c3-bdf8-ae1f2de0e3bf',1,'2b7c7f51df2c9445d810ec2a2b628ad55b2385a1ceb09b6cfcf69249ca74e116','{"key":"HELP-1","status":"closed","version":1}');
CREATE TABLE tickets_tickets (
	id INTEGER NOT NULL, 
	folded_key TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	project TEXT NOT NULL, 
	title TEXT NOT NULL, 
	status TEXT NOT NULL, 
	folded_status TEXT NOT NULL, 
	stage TEXT NOT NULL, 
	resolution TEXT, 
	priority TEXT, 
	reporter TEXT, 
	assignee TEXT, 
	labels JSON NOT NULL, 
	links JSON NOT NULL, 
	edited JSON NOT NULL, 
	created DATETIME, 
	updated DATETIME, 
	resolved DATETIME, 
	tracker_updated DATETIME, 
	version INTEGER NOT NULL, 
	made_here BOOLEAN NOT NULL, 
	description TEXT NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (folded_key)
);
INSERT INTO "tickets_tickets" VALUES(1,'help-1','HELP-1','HELP','The VPN certificate expired','closed','closed','closed','Fixed',NULL,NULL,NULL,'[]','[]','[]','2025-03-03 08:00:00.000000','2026-12-31 14:53:54.000000',NULL,NULL,1,0,'');
INSERT INTO "tickets_tickets" VALUES(2,'help-2','HELP-2','HELP','三楼打印机卡纸','open','open','open',NULL,NULL,NULL,NULL,'[]','[]','[]','2025-03-04 08:00:00.000000',NULL,NULL,NULL,1,0,'');
INSERT INTO "tickets_tickets" VALUES(3,'help-3','HELP-3','HELP','A new laptop for the front office','open','open','open',NULL,'medium','local',NULL,'[]','[]','["assignee", "created", "description", "folded_key", "folded_status", "key", "labels", "links", "priority", "project", "reporter", "resolution", "resolved", "stage", "status", "title", "updated"]','2026-12-31 14:53:50.000000','2026-12-31 14:53:50.000000',NULL,NULL,1,1,'');
CREATE TABLE tickets_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT tickets_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "tickets_version" VALUES('0002');
CREATE INDEX tickets_by_project ON tickets_tickets (project, stage, folded_status);
CREATE INDEX tickets_by_status ON tickets_tickets (folded_status);
CREATE INDEX tickets_by_created ON tickets_tickets (created);
CREATE INDEX tickets_comments_by_ticket ON tickets_comments (ticket_id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('tickets_changes',4);
COMMIT;
