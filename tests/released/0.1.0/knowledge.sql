CREATE VIRTUAL TABLE knowledge_index USING fts5(title, heading, text, tokenize="ascii tokenchars '-._'");
BEGIN TRANSACTION;
CREATE TABLE knowledge_changes (
	serial INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	id INTEGER NOT NULL, 
	UNIQUE (id)
);
INSERT INTO "knowledge_changes" VALUES(1,1);
INSERT INTO "knowledge_changes" VALUES(2,2);
CREATE TABLE knowledge_collections (
	name TEXT NOT NULL, 
	scope TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "knowledge_collections" VALUES('general','read');
INSERT INTO "knowledge_collections" VALUES('hr','hr');
CREATE TABLE knowledge_documents (
	"key" TEXT NOT NULL, 
	file TEXT NOT NULL, 
	collection TEXT NOT NULL, 
	name TEXT NOT NULL, 
	title TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "knowledge_documents" VALUES('93e71b78a268b821','{project}/guides/badges.md','general','guides/badges.md','Badges','f3011f4ccd3e61c9');
INSERT INTO "knowledge_documents" VALUES('ed4f1782043a9bcb','{project}/hr/bonus.md','hr','hr/bonus.md','奖金','3d6c48be67098fc8');
CREATE TABLE knowledge_files (
	path TEXT NOT NULL, 
	source TEXT NOT NULL, 
	stamp TEXT NOT NULL, 
	is_readable BOOLEAN NOT NULL, 
	problems JSON NOT NULL, 
	PRIMARY KEY (path)
);
INSERT INTO "knowledge_files" VALUES('{project}/guides/badges.md','{project}/guides','49 1798728822141014396 1798728822141014396',1,'[]');
INSERT INTO "knowledge_files" VALUES('{project}/hr/bonus.md','{project}/hr','35 1798728822141142877 1798728822141142877',1,'[]');
CREATE TABLE knowledge_glossaries (
	file TEXT NOT NULL, 
	collection TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	entries JSON NOT NULL, 
	PRIMARY KEY (file)
);
INSERT OR REPLACE INTO "knowledge_index_config" VALUES('version',4);
INSERT OR REPLACE INTO "knowledge_index_content" VALUES(1,'badg','badg','badg a lost badg is replac at recept');
INSERT OR REPLACE INTO "knowledge_index_content" VALUES(2,'奖 金 奖金','奖 金 奖金','奖 金 奖金 奖 金 在 三 月 发 放 奖金 金在 在三 三月 月发 发放');
INSERT OR REPLACE INTO "knowledge_index_data" VALUES(1,X'02040418');
INSERT OR REPLACE INTO "knowledge_index_data" VALUES(10,X'000000000102020002010101020101');
INSERT OR REPLACE INTO "knowledge_index_data" VALUES(137438953473,X'00000050023061010601020302017401060102080104626164670110020101020102020501026973010601020601046C6F73740106010204010672656365707401060102090304706C6163010601020704080810090B0D');
INSERT OR REPLACE INTO "knowledge_index_data" VALUES(274877906945,X'000000920430E4B88902060102080403E69C88020601020F0103E58F91020601020A0403E694BE020601021102029CA802060102070403E4B889020601020E0202A596021002010102010202050403E987910210040101040102040A0103E694BE020601020B02029C8802060102090403E58F9102060102100103E98791021003010103010203050403E59CA8020601020D040A0A0A0A090A0E0F0A090A0F');
INSERT OR REPLACE INTO "knowledge_index_docsize" VALUES(1,X'010108');
INSERT OR REPLACE INTO "knowledge_index_docsize" VALUES(2,X'030310');
INSERT OR REPLACE INTO "knowledge_index_idx" VALUES(1,X'',2);
INSERT OR REPLACE INTO "knowledge_index_idx" VALUES(2,X'',2);
CREATE TABLE knowledge_passages (
	id INTEGER NOT NULL, 
	document TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	collection TEXT NOT NULL, 
	location TEXT NOT NULL, 
	heading TEXT NOT NULL, 
	overlap INTEGER NOT NULL, 
	text TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "knowledge_passages" VALUES(1,'93e71b78a268b821',1,'general','Badges','Badges',0,'Badges

A lost badge is replaced at reception.');
INSERT INTO "knowledge_passages" VALUES(2,'ed4f1782043a9bcb',1,'hr','奖金','奖金',0,'奖金

奖金在三月发放。');
CREATE TABLE knowledge_sources (
	path TEXT NOT NULL, 
	collection TEXT NOT NULL, 
	PRIMARY KEY (path)
);
INSERT INTO "knowledge_sources" VALUES('{project}/guides','general');
INSERT INTO "knowledge_sources" VALUES('{project}/hr','hr');
CREATE TABLE knowledge_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT knowledge_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "knowledge_version" VALUES('0001');
CREATE INDEX knowledge_files_by_source ON knowledge_files (source);
CREATE INDEX knowledge_documents_by_file ON knowledge_documents (file);
CREATE INDEX knowledge_documents_by_name ON knowledge_documents (name, "key");
CREATE INDEX knowledge_passages_by_document ON knowledge_passages (document, number);
CREATE INDEX knowledge_passages_by_collection ON knowledge_passages (collection);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('knowledge_changes',2);
COMMIT;
