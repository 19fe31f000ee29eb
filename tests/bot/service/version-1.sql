-- What the service of commit 932944e left when it was killed, dumped by Python's sqlite3. Its commits were:
-- main 11f632ad9d9d87647f0a94399faf652e221f5587
-- closed dd0dfb0a0d87209d0d68ae55ce698b4a69cc35e4 43903864a6665b9e7ea563e7f9553cb27ffc1d25
-- refused 98d6839485dcb6c8c7d47b91e7804c139ce84936 0d1c1fdbed69392c330216831b8e3f7f59f0c780
-- measuring abde0075143eac57880eed4c01543aef9edbbc39 9155781947bf634de2dbde92a25317ff7fd1e952
-- queued 073717f78d0d85afd96694f01a2c5120c511af5c 160a031394b2bb81f8f3e6da0120d1f2c48813d0
-- bisected 8c03a3ec3638a4fd9052f964c22d46668f8fcc66 2fed66097b2e11f5e79e0617930d38e587ef63aa
-- late 0934156f2f96d19213cf51017a6870b9800ac205
BEGIN TRANSACTION;
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('e5706d67-0dd5-4f73-a144-0fdb8e6c39c4','1',1799078188000,1799078188000,'perfbot');
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
INSERT INTO "operation_outputs" VALUES('acme/compiler#1:9e90d03fc0442e7bb6466ebd2b16dfbd',1,'start-step','null',NULL,NULL,1799078189848,1799078189969,'portable_json','perfbot',1799078189000);
INSERT INTO "operation_outputs" VALUES('acme/compiler#1:Changed-1799078188.8460882@1799078188.8460882',1,'start-step','null',NULL,NULL,1799078190038,1799078190247,'portable_json','perfbot',1799078190000);
INSERT INTO "operation_outputs" VALUES('28bda4f4-f878-4004-b101-9e60d4f48d56',1,'show-step','null',NULL,NULL,1799078190263,1799078190283,'portable_json','perfbot',1799078190000);
INSERT INTO "operation_outputs" VALUES('45afbd4c-a1b2-4cc6-8bef-c16ab594eb06',1,'show-step','null',NULL,NULL,1799078190314,1799078190341,'portable_json','perfbot',1799078190000);
INSERT INTO "operation_outputs" VALUES('acme/compiler#2:29f59d232ae70381eb17a846588f3d30',1,'start-step','null',NULL,NULL,1799078190479,1799078190588,'portable_json','perfbot',1799078190000);
INSERT INTO "operation_outputs" VALUES('bff9d923-b182-4397-8138-3f464582087b',1,'show-step','null',NULL,NULL,1799078190745,1799078190771,'portable_json','perfbot',1799078190000);
INSERT INTO "operation_outputs" VALUES('acme/compiler#1:0fd956f3c9cf674a083527da83cfe9fe',1,'start-step','null',NULL,NULL,1799078190861,1799078190870,'portable_json','perfbot',1799078190000);
INSERT INTO "operation_outputs" VALUES('4fa174ae-5773-469f-8a0f-2b69b3784d2d',1,'finish-step','null',NULL,NULL,1799078191069,1799078191266,'portable_json','perfbot',1799078191000);
INSERT INTO "operation_outputs" VALUES('0c4b3d10-69b2-451e-b642-c08112779769',1,'show-step','null',NULL,NULL,1799078191206,1799078191273,'portable_json','perfbot',1799078191000);
INSERT INTO "operation_outputs" VALUES('run.2.1',1,'measure-step','null',NULL,NULL,1799078191025,1799078191379,'portable_json','perfbot',1799078191000);
INSERT INTO "operation_outputs" VALUES('77b813bf-dc69-49d5-a530-096aa222a9cc',1,'finish-step','null',NULL,NULL,1799078191487,1799078191569,'portable_json','perfbot',1799078191000);
INSERT INTO "operation_outputs" VALUES('acme/compiler#3:1b6dad12dd5674c9cb3816699d706b0d',1,'start-step','null',NULL,NULL,1799078191707,1799078191823,'portable_json','perfbot',1799078191000);
INSERT INTO "operation_outputs" VALUES('be03536f-22d3-47b5-940a-daf50c4308cd',1,'show-step','null',NULL,NULL,1799078191914,1799078191941,'portable_json','perfbot',1799078191000);
INSERT INTO "operation_outputs" VALUES('acme/compiler#4:96af6748b5e5af7d23eb897d5ce126de',1,'start-step','null',NULL,NULL,1799078192029,1799078192211,'portable_json','perfbot',1799078192000);
INSERT INTO "operation_outputs" VALUES('979aea28-bd59-4d1e-a864-6315fcb78756',1,'show-step','null',NULL,NULL,1799078192240,1799078192255,'portable_json','perfbot',1799078192000);
INSERT INTO "operation_outputs" VALUES('acme/compiler#5:comment-103',1,'start-step','null',NULL,NULL,1799078192162,1799078192279,'portable_json','perfbot',1799078192000);
INSERT INTO "operation_outputs" VALUES('5bf0410e-28f5-4a1e-9383-e4d09403ad05',1,'show-step','null',NULL,NULL,1799078198135,1799078198164,'portable_json','perfbot',1799078198000);
INSERT INTO "operation_outputs" VALUES('a960e219-13ae-4362-9732-22c9250c0974',1,'show-step','null',NULL,NULL,1799078198157,1799078198224,'portable_json','perfbot',1799078198000);
INSERT INTO "operation_outputs" VALUES('acme/compiler#3:Touched-1799078197.7895958@1799078197.7895958',1,'start-step','null',NULL,NULL,1799078198203,1799078198250,'portable_json','perfbot',1799078198000);
INSERT INTO "operation_outputs" VALUES('acme/compiler#5:Touched-1799078197.7895958@1799078197.7895958',1,'start-step','null',NULL,NULL,1799078198205,1799078198253,'portable_json','perfbot',1799078198000);
INSERT INTO "operation_outputs" VALUES('acme/compiler#4:Touched-1799078197.7895958@1799078197.7895958',1,'start-step','null',NULL,NULL,1799078198320,1799078198341,'portable_json','perfbot',1799078198000);
INSERT INTO "operation_outputs" VALUES('acme/compiler:night-2027-01-04',1,'start-night-step','null',NULL,NULL,1799078198127,1799078198485,'portable_json','perfbot',1799078198000);
CREATE TABLE perfbot_machines (
	name TEXT NOT NULL, 
	is_server BOOLEAN, 
	measures BOOLEAN, 
	seen DOUBLE, 
	PRIMARY KEY (name)
);
INSERT INTO "perfbot_machines" VALUES('old-host',1,1,1799078197.0);
CREATE TABLE perfbot_parts (
	id TEXT NOT NULL, 
	run INTEGER, 
	machine TEXT, 
	progress TEXT, 
	done BOOLEAN, 
	error TEXT, 
	is_suite_error BOOLEAN, 
	size BIGINT, 
	result TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "perfbot_parts" VALUES('run.1.1',1,'old-host','Holding | @octocat',0,'',0,0,'');
INSERT INTO "perfbot_parts" VALUES('run.2.1',2,'old-host','Fetching',1,'',0,2457,'{"format":"perfbot-samples","version":1,"plan":{"base":{"backend":"toy","commit":"11f632ad9d9d87647f0a94399faf652e221f5587","edited":false,"source_digest":"base","options":{},"overrides":{},"planted":0.0},"head":{"backend":"toy","commit":"0d1c1fdbed69392c330216831b8e3f7f59f0c780","edited":false,"source_digest":"head","options":{},"overrides":{},"planted":0.0},"suite":"suite.toml","models":[],"rows":[{"name":"toy","batch":1,"threads":1,"precision":"fp32","tolerance":0.0001}],"goal":"verdict","explain":true,"profile":false,"resolution":0.4,"false_alarm_rate":0.01,"shards":1,"seconds_per_shard":150.0},"shard":1,"machine":{"cpu":"Xeon","cores":2},"builds":{},"rows":[{"name":"toy","model_digest":"00000000000000000000000000000000","launches":[{"runs":{"base":{"turns":[[40000000,120000000]],"check":{"error":4e-7,"output":"y","variation":0.0,"stale":false,"by_output":{}},"compile_seconds":3.0,"peak_bytes":268435456,"kernels":null},"head":{"turns":[[40027179,120108485]],"check":{"error":4e-7,"output":"y","variation":0.0,"stale":false,"by_output":{}},"compile_seconds":3.0,"peak_bytes":268435456,"kernels":null}},"seconds":2.0,"recompiled":false},{"runs":{"base":{"turns":[[40000000,120000000]],"check":{"error":4e-7,"output":"y","variation":0.0,"stale":false,"by_output":{}},"compile_seconds":3.0,"peak_bytes":268435456,"kernels":null},"head":{"turns":[[39897064,120229425]],"check":{"error":4e-7,"output":"y","variation":0.0,"stale":false,"by_output":{}},"compile_seconds":3.0,"peak_bytes":268435456,"kernels":null}},"seconds":2.0,"recompiled":false},{"runs":{"base":{"turns":[[40000000,120000000]],"check":{"error":4e-7,"output":"y","variation":0.0,"stale":false,"by_output":{}},"compile_seconds":3.0,"peak_bytes":268435456,"kernels":null},"head":{"turns":[[39957169,120158583]],"check":{"error":4e-7,"output":"y","variation":0.0,"stale":false,"by_output":{}},"compile_seconds":3.0,"peak_bytes":268435456,"kernels":null}},"seconds":2.0,"recompiled":false},{"runs":{"base":{"turns":[[40000000,120000000]],"check":{"error":4e-7,"output":"y","variation":0.0,"stale":false,"by_output":{}},"compile_seconds":3.0,"peak_bytes":268435456,"kernels":null},"head":{"turns":[[40057086,119744312]],"check":{"error":4e-7,"output":"y","variation":0.0,"stale":false,"by_output":{}},"compile_seconds":3.0,"peak_bytes":268435456,"kernels":null}},"seconds":2.0,"recompiled":false}],"failures":{},"skipped":false,"inquiry":null}],"seconds":250.0,"earlier_machines":[]}');
INSERT INTO "perfbot_parts" VALUES('run.3.1',3,'old-host','Holding | @octocat',0,'',0,0,'');
INSERT INTO "perfbot_parts" VALUES('run.4.1',4,'','',0,'',0,0,'');
INSERT INTO "perfbot_parts" VALUES('run.5.bisect',5,'old-host','',0,'',0,0,'');
INSERT INTO "perfbot_parts" VALUES('run.5.bisect.001.d9f1a7b4',5,'','',0,'',0,0,'');
INSERT INTO "perfbot_parts" VALUES('run.6.night1',6,'old-host','',0,'',0,0,'');
INSERT INTO "perfbot_parts" VALUES('run.6.night1.001.d2df8990',6,'','',0,'',0,0,'');
CREATE TABLE perfbot_repositories (
	name TEXT NOT NULL, 
	listed DOUBLE, 
	caught_up DOUBLE, 
	PRIMARY KEY (name)
);
INSERT INTO "perfbot_repositories" VALUES('acme/compiler',1.79899178878536796571e+09,1.79907819778959584232e+09);
CREATE TABLE perfbot_runs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	"key" TEXT, 
	repository TEXT, 
	pull INTEGER, 
	received DOUBLE, 
	started BIGINT, 
	state TEXT, 
	stopped BOOLEAN, 
	subject TEXT, 
	"plan" TEXT, 
	headline TEXT, 
	UNIQUE ("key")
);
INSERT INTO "perfbot_runs" VALUES(1,'acme/compiler#1:9e90d03fc0442e7bb6466ebd2b16dfbd','acme/compiler',1,1.79907818914851140978e+09,1799078189,'done',1,'','{"ticket":{"run":{"id":1,"url":"http://127.0.0.1:33587/acme/compiler/pull/1/checks#run-1799078189-1","started":1799078189},"pull":1,"sha":"dd0dfb0a0d87209d0d68ae55ce698b4a69cc35e4","queued":false,"aside":null},"base":"11f632ad9d9d87647f0a94399faf652e221f5587","head":"43903864a6665b9e7ea563e7f9553cb27ffc1d25","alone":false,"suite":"suite.toml","models":[],"resolution":0.4,"base_options":{},"head_options":{},"shards":1,"runner":"ubuntu-24.04","bisect":false}','Not measured: the pull request is closed');
INSERT INTO "perfbot_runs" VALUES(2,'acme/compiler#2:29f59d232ae70381eb17a846588f3d30','acme/compiler',2,1.79907819042479586594e+09,1799078190,'done',0,'98d6839485dcb6c8c7d47b91e7804c139ce84936 main','{"ticket":{"run":{"id":2,"url":"http://127.0.0.1:33587/acme/compiler/pull/2/checks#run-1799078190-2","started":1799078190},"pull":2,"sha":"98d6839485dcb6c8c7d47b91e7804c139ce84936","queued":false,"aside":null},"base":"11f632ad9d9d87647f0a94399faf652e221f5587","head":"0d1c1fdbed69392c330216831b8e3f7f59f0c780","alone":false,"suite":"suite.toml","models":[],"resolution":0.4,"base_options":{},"head_options":{},"shards":1,"runner":"ubuntu-24.04","bisect":false}','Not reported: GitHub failed to list comments: 403 This installation has been suspended');
INSERT INTO "perfbot_runs" VALUES(3,'acme/compiler#3:1b6dad12dd5674c9cb3816699d706b0d','acme/compiler',3,1.79907819164339208596e+09,1799078191,'active',0,'abde0075143eac57880eed4c01543aef9edbbc39 main','{"ticket":{"run":{"id":3,"url":"http://127.0.0.1:33587/acme/compiler/pull/3/checks#run-1799078191-3","started":1799078191},"pull":3,"sha":"abde0075143eac57880eed4c01543aef9edbbc39","queued":false,"aside":null},"base":"11f632ad9d9d87647f0a94399faf652e221f5587","head":"9155781947bf634de2dbde92a25317ff7fd1e952","alone":false,"suite":"suite.toml","models":[],"resolution":0.4,"base_options":{},"head_options":{},"shards":1,"runner":"ubuntu-24.04","bisect":false}','');
INSERT INTO "perfbot_runs" VALUES(4,'acme/compiler#4:96af6748b5e5af7d23eb897d5ce126de','acme/compiler',4,1.79907819200005364415e+09,1799078192,'active',0,'073717f78d0d85afd96694f01a2c5120c511af5c main','{"ticket":{"run":{"id":4,"url":"http://127.0.0.1:33587/acme/compiler/pull/4/checks#run-1799078192-4","started":1799078192},"pull":4,"sha":"073717f78d0d85afd96694f01a2c5120c511af5c","queued":false,"aside":null},"base":"11f632ad9d9d87647f0a94399faf652e221f5587","head":"160a031394b2bb81f8f3e6da0120d1f2c48813d0","alone":false,"suite":"suite.toml","models":[],"resolution":0.4,"base_options":{},"head_options":{},"shards":1,"runner":"ubuntu-24.04","bisect":false}','');
INSERT INTO "perfbot_runs" VALUES(5,'acme/compiler#5:comment-103','acme/compiler',5,1.79907819211935877806e+09,1799078192,'active',0,NULL,'{"ticket":{"run":{"id":5,"url":"http://127.0.0.1:33587/acme/compiler/pull/5/checks#run-1799078192-5","started":1799078192},"pull":5,"sha":"8c03a3ec3638a4fd9052f964c22d46668f8fcc66","queued":false,"aside":103},"base":"11f632ad9d9d87647f0a94399faf652e221f5587","head":"8c03a3ec3638a4fd9052f964c22d46668f8fcc66","alone":false,"suite":"suite.toml","models":["toy"],"resolution":0.4,"base_options":{},"head_options":{},"shards":1,"runner":"ubuntu-24.04","bisect":true}','');
INSERT INTO "perfbot_runs" VALUES(6,'acme/compiler:night-2027-01-04','acme/compiler',0,1.79907819814565038676e+09,1799078198,'active',0,NULL,'{"commit":{"sha":"11f632ad9d9d87647f0a94399faf652e221f5587","title":"Change","author":"Test","time":"2027-01-04T15:56:22Z"},"anchor":"11f632ad9d9d87647f0a94399faf652e221f5587","tasks":[{"row":"toy","shard":1,"base":"11f632ad9d9d87647f0a94399faf652e221f5587","drift":{"anchor":"11f632ad9d9d87647f0a94399faf652e221f5587","reference":"11f632ad9d9d87647f0a94399faf652e221f5587","carried":0.0,"variance":0.0,"change":null},"reported":[]}],"watches":[],"drift_key":"drift-11f632ad9d9d"}','');
CREATE TABLE perfbot_version (
	version INTEGER NOT NULL, 
	PRIMARY KEY (version)
);
INSERT INTO "perfbot_version" VALUES(1);
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
INSERT INTO "queues" VALUES('C0BBD6876CF2AA3A4642143B37BDEAFE','turns',NULL,4,NULL,NULL,1,1,0.05,1799078188000,1799078197700,'perfbot',1,NULL,NULL,NULL);
INSERT INTO "queues" VALUES('A4A90B0239BC9924016B21B89C201BD6','searches',NULL,NULL,NULL,NULL,1,0,0.05,1799078188000,1799078197709,'perfbot',NULL,NULL,NULL,NULL);
INSERT INTO "queues" VALUES('07C18D3EF8D1F8CFA27FF38C19614708','measuring',NULL,1,NULL,NULL,1,0,0.05,1799078188000,1799078197712,'perfbot',NULL,NULL,NULL,NULL);
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_input" VALUES('acme/compiler#1:Changed-1799078188.8460882@1799078188.8460882','{"namedArgs":{},"positionalArgs":["{\"version\":1,\"key\":\"acme/compiler#1:Changed-1799078188.8460882\",\"repository\":\"acme/compiler\",\"received\":1799078189.1361167,\"event\":{\"pull\":1,\"sha\":\"dd0dfb0a0d87209d0d68ae55ce698b4a69cc35e4\"}}"]}',1799078189000);
INSERT INTO "workflow_input" VALUES('acme/compiler#1:9e90d03fc0442e7bb6466ebd2b16dfbd','{"namedArgs":{},"positionalArgs":["{\"version\":1,\"key\":\"acme/compiler#1:9e90d03fc0442e7bb6466ebd2b16dfbd\",\"repository\":\"acme/compiler\",\"received\":1799078189.1485114,\"event\":{\"pull\":1,\"sha\":\"dd0dfb0a0d87209d0d68ae55ce698b4a69cc35e4\"}}"]}',1799078189000);
INSERT INTO "workflow_input" VALUES('run.1.1','{"namedArgs":{},"positionalArgs":["run.1.1","{\"version\":1,\"repository\":\"acme/compiler\",\"owners\":{\"base\":\"trusted\",\"head\":\"pull-1\"},\"base\":\"11f632ad9d9d87647f0a94399faf652e221f5587\",\"asked\":{\"head\":\"43903864a6665b9e7ea563e7f9553cb27ffc1d25\",\"exam\":null,\"suite\":\"suite.toml\",\"models\":[],\"resolution\":0.4,\"shard\":1,\"shards\":1,\"base_options\":{},\"head_options\":{},\"own_rows\":true,\"head_alone\":false,\"goal\":\"verdict\",\"explain\":true,\"profile\":false},\"cache\":null}"]}',1799078189000);
INSERT INTO "workflow_input" VALUES('28bda4f4-f878-4004-b101-9e60d4f48d56','{"namedArgs":{},"positionalArgs":["1","waiting","Queued: number 1","Waiting for a machine."]}',1799078190000);
INSERT INTO "workflow_input" VALUES('45afbd4c-a1b2-4cc6-8bef-c16ab594eb06','{"namedArgs":{},"positionalArgs":["1","begun","Measuring","- `Fetching`"]}',1799078190000);
INSERT INTO "workflow_input" VALUES('acme/compiler#2:29f59d232ae70381eb17a846588f3d30','{"namedArgs":{},"positionalArgs":["{\"version\":1,\"key\":\"acme/compiler#2:29f59d232ae70381eb17a846588f3d30\",\"repository\":\"acme/compiler\",\"received\":1799078190.4247959,\"event\":{\"pull\":2,\"sha\":\"98d6839485dcb6c8c7d47b91e7804c139ce84936\"}}"]}',1799078190000);
INSERT INTO "workflow_input" VALUES('run.2.1','{"namedArgs":{},"positionalArgs":["run.2.1","{\"version\":1,\"repository\":\"acme/compiler\",\"owners\":{\"base\":\"trusted\",\"head\":\"pull-2\"},\"base\":\"11f632ad9d9d87647f0a94399faf652e221f5587\",\"asked\":{\"head\":\"0d1c1fdbed69392c330216831b8e3f7f59f0c780\",\"exam\":null,\"suite\":\"suite.toml\",\"models\":[],\"resolution\":0.4,\"shard\":1,\"shards\":1,\"base_options\":{},\"head_options\":{},\"own_rows\":true,\"head_alone\":false,\"goal\":\"verdict\",\"explain\":true,\"profile\":false},\"cache\":null}"]}',1799078190000);
INSERT INTO "workflow_input" VALUES('bff9d923-b182-4397-8138-3f464582087b','{"namedArgs":{},"positionalArgs":["2","waiting","Queued: number 1","Waiting for a machine."]}',1799078190000);
INSERT INTO "workflow_input" VALUES('acme/compiler#1:0fd956f3c9cf674a083527da83cfe9fe','{"namedArgs":{},"positionalArgs":["{\"version\":1,\"key\":\"acme/compiler#1:0fd956f3c9cf674a083527da83cfe9fe\",\"repository\":\"acme/compiler\",\"received\":1799078190.7944994,\"event\":{\"pull\":1}}"]}',1799078190000);
INSERT INTO "workflow_input" VALUES('4fa174ae-5773-469f-8a0f-2b69b3784d2d','{"namedArgs":{},"positionalArgs":["1"]}',1799078191000);
INSERT INTO "workflow_input" VALUES('0c4b3d10-69b2-451e-b642-c08112779769','{"namedArgs":{},"positionalArgs":["2","begun","Measuring","- `Fetching`"]}',1799078191000);
INSERT INTO "workflow_input" VALUES('77b813bf-dc69-49d5-a530-096aa222a9cc','{"namedArgs":{},"positionalArgs":["2"]}',1799078191000);
INSERT INTO "workflow_input" VALUES('acme/compiler#3:1b6dad12dd5674c9cb3816699d706b0d','{"namedArgs":{},"positionalArgs":["{\"version\":1,\"key\":\"acme/compiler#3:1b6dad12dd5674c9cb3816699d706b0d\",\"repository\":\"acme/compiler\",\"received\":1799078191.643392,\"event\":{\"pull\":3,\"sha\":\"abde0075143eac57880eed4c01543aef9edbbc39\"}}"]}',1799078191000);
INSERT INTO "workflow_input" VALUES('run.3.1','{"namedArgs":{},"positionalArgs":["run.3.1","{\"version\":1,\"repository\":\"acme/compiler\",\"owners\":{\"base\":\"trusted\",\"head\":\"pull-3\"},\"base\":\"11f632ad9d9d87647f0a94399faf652e221f5587\",\"asked\":{\"head\":\"9155781947bf634de2dbde92a25317ff7fd1e952\",\"exam\":null,\"suite\":\"suite.toml\",\"models\":[],\"resolution\":0.4,\"shard\":1,\"shards\":1,\"base_options\":{},\"head_options\":{},\"own_rows\":true,\"head_alone\":false,\"goal\":\"verdict\",\"explain\":true,\"profile\":false},\"cache\":null}"]}',1799078191000);
INSERT INTO "workflow_input" VALUES('be03536f-22d3-47b5-940a-daf50c4308cd','{"namedArgs":{},"positionalArgs":["3","begun","Measuring","- `Fetching`"]}',1799078191000);
INSERT INTO "workflow_input" VALUES('acme/compiler#4:96af6748b5e5af7d23eb897d5ce126de','{"namedArgs":{},"positionalArgs":["{\"version\":1,\"key\":\"acme/compiler#4:96af6748b5e5af7d23eb897d5ce126de\",\"repository\":\"acme/compiler\",\"received\":1799078192.0000536,\"event\":{\"pull\":4,\"sha\":\"073717f78d0d85afd96694f01a2c5120c511af5c\"}}"]}',1799078192000);
INSERT INTO "workflow_input" VALUES('acme/compiler#5:comment-103','{"namedArgs":{},"positionalArgs":["{\"version\":1,\"key\":\"acme/compiler#5:comment-103\",\"repository\":\"acme/compiler\",\"received\":1799078192.1193588,\"event\":{\"pull\":5,\"comment_id\":103,\"author\":\"maintainer\",\"body\":\"/benchmark bisect toy\",\"created\":\"2027-01-04T15:56:32Z\"}}"]}',1799078192000);
INSERT INTO "workflow_input" VALUES('run.4.1','{"namedArgs":{},"positionalArgs":["run.4.1","{\"version\":1,\"repository\":\"acme/compiler\",\"owners\":{\"base\":\"trusted\",\"head\":\"pull-4\"},\"base\":\"11f632ad9d9d87647f0a94399faf652e221f5587\",\"asked\":{\"head\":\"160a031394b2bb81f8f3e6da0120d1f2c48813d0\",\"exam\":null,\"suite\":\"suite.toml\",\"models\":[],\"resolution\":0.4,\"shard\":1,\"shards\":1,\"base_options\":{},\"head_options\":{},\"own_rows\":true,\"head_alone\":false,\"goal\":\"verdict\",\"explain\":true,\"profile\":false},\"cache\":null}"]}',1799078192000);
INSERT INTO "workflow_input" VALUES('979aea28-bd59-4d1e-a864-6315fcb78756','{"namedArgs":{},"positionalArgs":["4","waiting","Queued: number 1","Waiting for a machine."]}',1799078192000);
INSERT INTO "workflow_input" VALUES('run.5.bisect','{"namedArgs":{},"positionalArgs":["run.5.bisect"]}',1799078192000);
INSERT INTO "workflow_input" VALUES('run.5.bisect.001.d9f1a7b4','{"namedArgs":{},"positionalArgs":["run.5.bisect.001.d9f1a7b4","{\"version\":1,\"repository\":\"acme/compiler\",\"owners\":{\"base\":\"pull-5\",\"head\":\"pull-5\"},\"base\":\"11f632ad9d9d87647f0a94399faf652e221f5587\",\"asked\":{\"head\":\"8c03a3ec3638a4fd9052f964c22d46668f8fcc66\",\"exam\":\"11f632ad9d9d87647f0a94399faf652e221f5587\",\"suite\":\"suite.toml\",\"models\":[\"toy\"],\"resolution\":0.4,\"shard\":1,\"shards\":1,\"base_options\":{},\"head_options\":{},\"own_rows\":false,\"head_alone\":false,\"goal\":\"verdict\",\"explain\":false,\"profile\":false},\"cache\":null}"]}',1799078192000);
INSERT INTO "workflow_input" VALUES('5bf0410e-28f5-4a1e-9383-e4d09403ad05','{"namedArgs":{},"positionalArgs":["3","begun","Measuring","- `Holding | @octocat`"]}',1799078197000);
INSERT INTO "workflow_input" VALUES('a960e219-13ae-4362-9732-22c9250c0974','{"namedArgs":{},"positionalArgs":["4","waiting","Queued: number 1","Waiting for a machine."]}',1799078197000);
INSERT INTO "workflow_input" VALUES('acme/compiler:night-2027-01-04','{"namedArgs":{},"positionalArgs":["acme/compiler","acme/compiler:night-2027-01-04"]}',1799078197000);
INSERT INTO "workflow_input" VALUES('acme/compiler#3:Touched-1799078197.7895958@1799078197.7895958','{"namedArgs":{},"positionalArgs":["{\"version\":1,\"key\":\"acme/compiler#3:Touched-1799078197.7895958\",\"repository\":\"acme/compiler\",\"received\":1799078198.1025262,\"event\":{\"pull\":3}}"]}',1799078198000);
INSERT INTO "workflow_input" VALUES('acme/compiler#4:Touched-1799078197.7895958@1799078197.7895958','{"namedArgs":{},"positionalArgs":["{\"version\":1,\"key\":\"acme/compiler#4:Touched-1799078197.7895958\",\"repository\":\"acme/compiler\",\"received\":1799078198.1190486,\"event\":{\"pull\":4}}"]}',1799078198000);
INSERT INTO "workflow_input" VALUES('acme/compiler#5:Touched-1799078197.7895958@1799078197.7895958','{"namedArgs":{},"positionalArgs":["{\"version\":1,\"key\":\"acme/compiler#5:Touched-1799078197.7895958\",\"repository\":\"acme/compiler\",\"received\":1799078198.124506,\"event\":{\"pull\":5}}"]}',1799078198000);
INSERT INTO "workflow_input" VALUES('run.6.night1','{"namedArgs":{},"positionalArgs":["run.6.night1"]}',1799078198000);
INSERT INTO "workflow_input" VALUES('run.6.night1.001.d2df8990','{"namedArgs":{},"positionalArgs":["run.6.night1.001.d2df8990","{\"version\":1,\"repository\":\"acme/compiler\",\"owners\":{\"base\":\"trusted\",\"head\":\"trusted\"},\"base\":\"11f632ad9d9d87647f0a94399faf652e221f5587\",\"asked\":{\"head\":\"11f632ad9d9d87647f0a94399faf652e221f5587\",\"exam\":\"11f632ad9d9d87647f0a94399faf652e221f5587\",\"suite\":\"suite.toml\",\"models\":[\"toy\"],\"resolution\":null,\"shard\":1,\"shards\":1,\"base_options\":{},\"head_options\":{},\"own_rows\":false,\"head_alone\":false,\"goal\":\"verdict\",\"explain\":true,\"profile\":true},\"cache\":null}"]}',1799078198000);
INSERT INTO "workflow_input" VALUES('acme/compiler#6:6f00061be7acd3826a328af6513ea37a','{"namedArgs":{},"positionalArgs":["{\"version\":1,\"key\":\"acme/compiler#6:6f00061be7acd3826a328af6513ea37a\",\"repository\":\"acme/compiler\",\"received\":1799078198.630708,\"event\":{\"pull\":6,\"sha\":\"0934156f2f96d19213cf51017a6870b9800ac205\"}}"]}',1799078198000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('acme/compiler#1:9e90d03fc0442e7bb6466ebd2b16dfbd','null',NULL,1799078189000);
INSERT INTO "workflow_output" VALUES('acme/compiler#1:Changed-1799078188.8460882@1799078188.8460882','null',NULL,1799078190000);
INSERT INTO "workflow_output" VALUES('28bda4f4-f878-4004-b101-9e60d4f48d56','null',NULL,1799078190000);
INSERT INTO "workflow_output" VALUES('45afbd4c-a1b2-4cc6-8bef-c16ab594eb06','null',NULL,1799078190000);
INSERT INTO "workflow_output" VALUES('acme/compiler#2:29f59d232ae70381eb17a846588f3d30','null',NULL,1799078190000);
INSERT INTO "workflow_output" VALUES('bff9d923-b182-4397-8138-3f464582087b','null',NULL,1799078190000);
INSERT INTO "workflow_output" VALUES('acme/compiler#1:0fd956f3c9cf674a083527da83cfe9fe','null',NULL,1799078190000);
INSERT INTO "workflow_output" VALUES('0c4b3d10-69b2-451e-b642-c08112779769','null',NULL,1799078191000);
INSERT INTO "workflow_output" VALUES('4fa174ae-5773-469f-8a0f-2b69b3784d2d','null',NULL,1799078191000);
INSERT INTO "workflow_output" VALUES('run.2.1','null',NULL,1799078191000);
INSERT INTO "workflow_output" VALUES('77b813bf-dc69-49d5-a530-096aa222a9cc','null',NULL,1799078191000);
INSERT INTO "workflow_output" VALUES('acme/compiler#3:1b6dad12dd5674c9cb3816699d706b0d','null',NULL,1799078191000);
INSERT INTO "workflow_output" VALUES('be03536f-22d3-47b5-940a-daf50c4308cd','null',NULL,1799078191000);
INSERT INTO "workflow_output" VALUES('acme/compiler#4:96af6748b5e5af7d23eb897d5ce126de','null',NULL,1799078192000);
INSERT INTO "workflow_output" VALUES('979aea28-bd59-4d1e-a864-6315fcb78756','null',NULL,1799078192000);
INSERT INTO "workflow_output" VALUES('acme/compiler#5:comment-103','null',NULL,1799078192000);
INSERT INTO "workflow_output" VALUES('5bf0410e-28f5-4a1e-9383-e4d09403ad05','null',NULL,1799078198000);
INSERT INTO "workflow_output" VALUES('a960e219-13ae-4362-9732-22c9250c0974','null',NULL,1799078198000);
INSERT INTO "workflow_output" VALUES('acme/compiler#3:Touched-1799078197.7895958@1799078197.7895958','null',NULL,1799078198000);
INSERT INTO "workflow_output" VALUES('acme/compiler#5:Touched-1799078197.7895958@1799078197.7895958','null',NULL,1799078198000);
INSERT INTO "workflow_output" VALUES('acme/compiler#4:Touched-1799078197.7895958@1799078197.7895958','null',NULL,1799078198000);
INSERT INTO "workflow_output" VALUES('acme/compiler:night-2027-01-04','null',NULL,1799078198000);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('acme/compiler#1:Changed-1799078188.8460882@1799078188.8460882','SUCCESS','start',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078189000,1799078190000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078190000,NULL,0,'acme/compiler#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078190000,'null',NULL,NULL,0,'perfbot','3fb36035-3923-496b-ad90-f0cc388032e9',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('acme/compiler#1:9e90d03fc0442e7bb6466ebd2b16dfbd','SUCCESS','start',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078189000,1799078189000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078189000,NULL,0,'acme/compiler#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078189000,'null',NULL,NULL,0,'perfbot','2e9037ee-0a91-4215-acf1-97cc4b8fe8f6',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('run.1.1','CANCELLED','measure',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078189000,1799078190000,'1',NULL,NULL,NULL,1,'measuring',NULL,NULL,NULL,NULL,NULL,2,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1799078190000,'null',NULL,NULL,0,'perfbot','34489b69-0eb8-4d07-a2d7-5e4e8bca8f3f',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('28bda4f4-f878-4004-b101-9e60d4f48d56','SUCCESS','show',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078190000,1799078190000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078190000,NULL,0,'acme/compiler#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078190000,'null',NULL,NULL,0,'perfbot','9bd3c41e-c035-4cbe-ac3e-f3c8ba6b158f',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('45afbd4c-a1b2-4cc6-8bef-c16ab594eb06','SUCCESS','show',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078190000,1799078190000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078190000,NULL,0,'acme/compiler#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078190000,'null',NULL,NULL,0,'perfbot','8bd53031-0e30-4725-85ef-6725f8ea6bc0',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('acme/compiler#2:29f59d232ae70381eb17a846588f3d30','SUCCESS','start',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078190000,1799078190000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078190000,NULL,0,'acme/compiler#2',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078190000,'null',NULL,NULL,0,'perfbot','72cc8369-81e0-4bd9-9964-db39f984e86d',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('run.2.1','SUCCESS','measure',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078190000,1799078191000,'1',NULL,NULL,NULL,1,'measuring',NULL,NULL,NULL,1799078191000,NULL,2,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1799078191000,'null',NULL,NULL,0,'perfbot','dec7005e-6d96-4ed7-b814-dcf78def38b0',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('bff9d923-b182-4397-8138-3f464582087b','SUCCESS','show',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078190000,1799078190000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078190000,NULL,0,'acme/compiler#2',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078190000,'null',NULL,NULL,0,'perfbot','e758e28e-abe4-428a-bc51-f56a7ec3d164',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('acme/compiler#1:0fd956f3c9cf674a083527da83cfe9fe','SUCCESS','start',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078190000,1799078190000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078190000,NULL,0,'acme/compiler#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078190000,'null',NULL,NULL,0,'perfbot','805b927a-92e1-442c-bb41-2e3d314b3745',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('4fa174ae-5773-469f-8a0f-2b69b3784d2d','SUCCESS','finish',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078191000,1799078191000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078191000,NULL,0,'acme/compiler#1',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078191000,'null',NULL,NULL,0,'perfbot','21f08820-736b-4b3b-ba7c-e87040d05c30',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('0c4b3d10-69b2-451e-b642-c08112779769','SUCCESS','show',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078191000,1799078191000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078191000,NULL,0,'acme/compiler#2',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078191000,'null',NULL,NULL,0,'perfbot','9e6ffce6-b060-4ea5-9ed8-64a8bb4a4c66',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('77b813bf-dc69-49d5-a530-096aa222a9cc','SUCCESS','finish',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078191000,1799078191000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078191000,NULL,0,'acme/compiler#2',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078191000,'null',NULL,NULL,0,'perfbot','1ea50eaa-590f-402c-8aab-cd2f147f1802',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('acme/compiler#3:1b6dad12dd5674c9cb3816699d706b0d','SUCCESS','start',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078191000,1799078191000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078191000,NULL,0,'acme/compiler#3',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078191000,'null',NULL,NULL,0,'perfbot','e4f6b04a-8e5d-4e08-a771-fda4a6b06e4d',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('run.3.1','PENDING','measure',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078191000,1799078197000,'1',NULL,NULL,NULL,2,'measuring',NULL,NULL,NULL,1799078197000,NULL,2,NULL,NULL,'ceff1782-d1ca-4801-85a3-68fea83991d2',NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'perfbot','a0606b29-43eb-461e-adc7-5e151c13435f',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('be03536f-22d3-47b5-940a-daf50c4308cd','SUCCESS','show',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078191000,1799078191000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078191000,NULL,0,'acme/compiler#3',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078191000,'null',NULL,NULL,0,'perfbot','f9cbb329-3d2f-410a-94a6-7ba7d1bda46c',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('acme/compiler#4:96af6748b5e5af7d23eb897d5ce126de','SUCCESS','start',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078192000,1799078192000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078192000,NULL,0,'acme/compiler#4',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078192000,'null',NULL,NULL,0,'perfbot','f1222d79-6320-4b3b-aa03-07e896e36ff8',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('acme/compiler#5:comment-103','SUCCESS','start',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078192000,1799078192000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078192000,NULL,0,'acme/compiler#5',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078192000,'null',NULL,NULL,0,'perfbot','76b8f5d8-9551-43a3-a9fa-86572f15ec60',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('run.4.1','ENQUEUED','measure',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1799078192000,1799078192000,'1',NULL,NULL,NULL,0,'measuring',NULL,NULL,NULL,NULL,NULL,2,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'perfbot','6272abbf-568a-45ce-b37b-613b712f0a8a',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('979aea28-bd59-4d1e-a864-6315fcb78756','SUCCESS','show',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078192000,1799078192000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078192000,NULL,0,'acme/compiler#4',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078192000,'null',NULL,NULL,0,'perfbot','e151ddc3-a294-41a3-913c-8437d19a3167',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('run.5.bisect','PENDING','search',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078192000,1799078197000,'1',NULL,NULL,NULL,2,'searches',NULL,NULL,NULL,1799078197000,NULL,3,NULL,NULL,'eba63dc0-d64d-46e6-b127-658f27c56ab5',NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'perfbot','b900f790-2040-426c-85c3-1c591e6f0d11',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('run.5.bisect.001.d9f1a7b4','ENQUEUED','measure',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1799078192000,1799078192000,'1',NULL,NULL,NULL,0,'measuring',NULL,NULL,NULL,NULL,NULL,3,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'perfbot','9a989753-2d97-46f5-a943-1c17f49a6555',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('5bf0410e-28f5-4a1e-9383-e4d09403ad05','SUCCESS','show',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078197000,1799078198000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078198000,NULL,0,'acme/compiler#3',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078198000,'null',NULL,NULL,0,'perfbot','039e874b-c7f1-4bb1-ae2d-4f858b9eddad',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('a960e219-13ae-4362-9732-22c9250c0974','SUCCESS','show',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078197000,1799078198000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078198000,NULL,0,'acme/compiler#4',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078198000,'null',NULL,NULL,0,'perfbot','e48206d5-0c8c-4021-9dcc-b54dff0cbb83',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('acme/compiler:night-2027-01-04','SUCCESS','start-night',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078197000,1799078198000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078198000,NULL,0,'acme/compiler#0',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078198000,'null',NULL,NULL,0,'perfbot','eb98d12f-8e8b-41a6-9d5d-929651ad121a',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('acme/compiler#3:Touched-1799078197.7895958@1799078197.7895958','SUCCESS','start',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078198000,1799078198000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078198000,NULL,0,'acme/compiler#3',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078198000,'null',NULL,NULL,0,'perfbot','6b58524d-3d6a-41ed-ba7a-55b234953bb1',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('acme/compiler#4:Touched-1799078197.7895958@1799078197.7895958','SUCCESS','start',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078198000,1799078198000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078198000,NULL,0,'acme/compiler#4',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078198000,'null',NULL,NULL,0,'perfbot','dfa01579-f367-4e2f-b8d8-c423a3b5da70',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('acme/compiler#5:Touched-1799078197.7895958@1799078197.7895958','SUCCESS','start',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078198000,1799078198000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078198000,NULL,0,'acme/compiler#5',NULL,NULL,NULL,'portable_json',NULL,0,0,1799078198000,'null',NULL,NULL,0,'perfbot','dc3d8b2c-fc15-4f86-a7ab-dd814b42d229',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('run.6.night1','PENDING','search',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078198000,1799078198000,'1',NULL,NULL,NULL,1,'searches',NULL,NULL,NULL,1799078198000,NULL,4,NULL,NULL,'1a56d108-2e09-477f-b10e-3455ec11d6b4',NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'perfbot','3c86d941-6b46-4279-821f-3cbbca99290c',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('run.6.night1.001.d2df8990','ENQUEUED','measure',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1799078198000,1799078198000,'1',NULL,NULL,NULL,0,'measuring',NULL,NULL,NULL,NULL,NULL,4,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'perfbot','54319711-e0b4-4d4d-8b8b-de7d075eb4ba',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('acme/compiler#6:6f00061be7acd3826a328af6513ea37a','PENDING','start',NULL,NULL,NULL,NULL,NULL,NULL,'old-host',1799078198000,1799078198000,'1',NULL,NULL,NULL,1,'turns',NULL,NULL,NULL,1799078198000,NULL,0,'acme/compiler#6',NULL,'bd256814-5e85-4220-b5f5-be74455c83df',NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'perfbot','31d28853-e197-4083-a89d-ca128cb34202',NULL,NULL,NULL,NULL,NULL);
CREATE INDEX ix_perfbot_runs_state ON perfbot_runs (state);
CREATE INDEX ix_perfbot_runs_pull ON perfbot_runs (pull);
CREATE INDEX ix_perfbot_parts_run ON perfbot_parts (run);
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('perfbot_runs',6);
COMMIT;
